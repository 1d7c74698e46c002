//! `keelson install`: writes the objects that an admin would, and waits for the operators.

mod bundle;
mod command;
mod packages;
mod site;

use anyhow::Result;

pub use self::command::{Command, print};
use self::site::Site;
pub use self::site::{create, progress};
use crate::admin;
use crate::sources::registry;

impl Command {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let subscriptions = admin::subscriptions(&api, &namespace).await?;
        let site = Site { api: &api, namespace: &namespace, subscriptions, flags: &self };
        site.check_flags().await?;
        match &self.bundle {
            Some(reference) => bundle::install(&site, reference, options).await,
            None => packages::install(&site, options).await,
        }
    }
}
