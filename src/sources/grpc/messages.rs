//! The messages of OLM's `api.Registry` service, as far as they are read.

use bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

/// The most fields of one answer. Two bytes on the wire can be a hundred in memory.
pub const MAX_FIELDS: usize = 100_000;

/// An answer that stops growing at [`MAX_FIELDS`].
#[derive(Debug, Default)]
pub struct Bounded<M> {
    message: M,
    fields: usize,
}

impl<M> Bounded<M> {
    pub fn whole(self) -> Result<M, String> {
        match self.fields {
            ..=MAX_FIELDS => Ok(self.message),
            _ => Err(format!("an answer has more than the limit of {MAX_FIELDS} fields")),
        }
    }
}

impl<M: Message> Message for Bounded<M> {
    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.fields += 1;
        match self.fields {
            ..=MAX_FIELDS => self.message.merge_field(tag, wire, buffer, context),
            _ => skip_field(wire, tag, buffer, context),
        }
    }

    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.message.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.message.encoded_len()
    }

    fn clear(&mut self) {
        self.message.clear();
        self.fields = 0;
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct GetPackageRequest {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetBundleRequest {
    #[prost(string, tag = "1")]
    pub package: String,
    #[prost(string, tag = "2")]
    pub channel: String,
    #[prost(string, tag = "3")]
    pub csv_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Package {
    #[prost(message, repeated, tag = "2")]
    pub channels: Vec<Channel>,
    #[prost(string, tag = "3")]
    pub default_channel: String,
    #[prost(message, optional, tag = "4")]
    pub deprecation: Option<Deprecation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Channel {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub deprecation: Option<Deprecation>,
}

/// One entry of one channel.
#[derive(Clone, PartialEq, Message)]
pub struct Bundle {
    #[prost(string, tag = "1")]
    pub csv_name: String,
    #[prost(string, tag = "2")]
    pub package: String,
    #[prost(string, tag = "3")]
    pub channel: String,
    #[prost(string, tag = "4")]
    pub csv_json: String,
    #[prost(string, repeated, tag = "5")]
    pub objects: Vec<String>,
    #[prost(string, tag = "6")]
    pub image: String,
    #[prost(message, repeated, tag = "7")]
    pub provided_apis: Vec<Api>,
    #[prost(message, repeated, tag = "8")]
    pub required_apis: Vec<Api>,
    #[prost(string, tag = "9")]
    pub version: String,
    #[prost(string, tag = "10")]
    pub skip_range: String,
    #[prost(message, repeated, tag = "11")]
    pub dependencies: Vec<Typed>,
    #[prost(message, repeated, tag = "12")]
    pub properties: Vec<Typed>,
    #[prost(string, tag = "13")]
    pub replaces: String,
    #[prost(string, repeated, tag = "14")]
    pub skips: Vec<String>,
    #[prost(message, optional, tag = "15")]
    pub deprecation: Option<Deprecation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Api {
    #[prost(string, tag = "1")]
    pub group: String,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(string, tag = "3")]
    pub kind: String,
}

/// A property or a dependency.
#[derive(Clone, PartialEq, Message)]
pub struct Typed {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub json: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Deprecation {
    #[prost(string, tag = "1")]
    pub message: String,
}
