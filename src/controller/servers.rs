//! Tells cheaply that a catalog's gRPC server has the content that was read. As under OLM, content
//! changes with a restart, and that breaks the connection.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::sources::grpc::Client;

pub const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Reading {
    client: Client,
    digest: String,
    made: Instant,
    checked: Instant,
}

/// By namespace and address.
#[derive(Default)]
pub struct Servers(Mutex<HashMap<(String, String), Reading>>);

impl Servers {
    pub fn note(&self, (namespace, address): (&str, &str), client: Client, digest: String) {
        let reading = Reading { client, digest, made: Instant::now(), checked: Instant::now() };
        self.0.lock().insert((namespace.into(), address.into()), reading);
    }

    /// The digest of a reading that is younger than `age`, if its server has not restarted since.
    pub async fn digest(
        &self,
        (namespace, address): (&str, &str),
        age: Duration,
    ) -> Option<String> {
        let mut reading = {
            let mut all = self.0.lock();
            let reading = all.get_mut(&(namespace.into(), address.into()))?;
            reading.checked = Instant::now();
            Some(reading.clone()).filter(|it| it.made.elapsed() < age)?
        };
        reading.client.is_unbroken().await.then_some(reading.digest)
    }

    pub fn drop_unused(&self) {
        self.0.lock().retain(|_, reading| reading.checked.elapsed() < FORGOTTEN_AFTER);
    }
}
