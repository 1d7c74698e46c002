//! Logins for registries, from pull Secrets or from the user's own configuration.
//!
//! No type here implements `Debug` or `Display`, so a secret cannot slip into a log.

mod login;
mod user;

pub use self::login::{Login, basic, decode_pair};
use self::login::{Scope, logins_of, matching, parse_json};
use super::error::{Error, Fault};
use crate::content::reference::Reference;

/// Logins by registry. The default is anonymous.
#[derive(Clone, Default)]
pub struct Credentials {
    logins: Vec<(Scope, Login)>,
    user: Option<std::sync::Arc<user::Configuration>>,
    /// Whether the pod's AWS identity may serve an ECR registry that has no login here.
    pub(super) uses_aws_identity: bool,
}

impl Credentials {
    /// Adds the logins of a pull Secret's `.dockerconfigjson` or `.dockercfg`. Earlier ones are
    /// tried first. Credential helpers that it names are never run.
    pub fn add_docker_config(&mut self, json: &[u8]) -> Result<(), Error> {
        let logins = parse_json(json).and_then(|config| logins_of(&config));
        self.logins.extend(logins.map_err(Error::during("read", "the registry logins"))?);
        Ok(())
    }

    /// The logins of the user who runs a command. Nothing is read until a registry is reached.
    pub fn of_user() -> Self {
        Self { user: Some(user::Configuration::from_environment().into()), ..Self::default() }
    }

    /// Lends the pod's own AWS identity, for ECR registries that no other login covers.
    pub fn add_aws_identity(&mut self) {
        self.uses_aws_identity = true;
    }

    /// The logins that apply to `reference`, in the order to try them.
    pub(super) async fn logins_for(&self, reference: &Reference) -> Result<Vec<Login>, Fault> {
        let mut logins = matching(&self.logins, reference);
        if let Some(user) = &self.user {
            logins.extend(user.logins_for(reference).await?);
        }
        logins.dedup();
        Ok(logins)
    }
}
