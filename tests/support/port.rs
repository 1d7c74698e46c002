//! A port for a program that a test starts.

use std::net::Ipv6Addr;

use tokio::net::TcpSocket;

/// While it lasts, the system gives its number to no other socket, in either version of IP. A server
/// can still listen on it, as this socket never does.
pub struct Port {
    pub number: u16,
    _socket: TcpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v6().expect("the system has IPv6");
        socket.set_reuseaddr(true).expect("the socket is open");
        socket.bind((Ipv6Addr::UNSPECIFIED, 0).into()).expect("a port is free");
        Self { number: socket.local_addr().expect("it is bound").port(), _socket: socket }
    }
}
