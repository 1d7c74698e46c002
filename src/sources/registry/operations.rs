//! What a registry can be asked to do. Each error names the operation and its reference.

use super::auth::Access;
use super::repository::Repository;
use super::{
    Built, Credentials, Error, Image, PublicKeys, Registry, Swap, error, pull, push, trust,
};

impl Registry {
    /// The digest that `reference` names now, found without a download.
    pub async fn digest(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<String, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            pull::digest(&repository).await
        };
        work.await.map_err(Error::during("look up", reference))
    }

    /// Downloads and verifies the image, or the Linux image of a multi-platform index.
    pub async fn pull(&self, reference: &str, credentials: &Credentials) -> Result<Image, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            pull::image(&repository, reference).await
        };
        // Boxed, so that callers' futures stay small.
        Box::pin(work).await.map_err(Error::during("pull", reference))
    }

    /// Checks that `credentials` may pull the image, and downloads only its manifest.
    pub async fn confirm(&self, reference: &str, credentials: &Credentials) -> Result<(), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            pull::confirm(&repository).await
        };
        Box::pin(work).await.map_err(Error::during("pull", reference))
    }

    /// Checks that one of `keys` signed `digest` in the repository of `reference`. A tag may move,
    /// so use only the image that has this digest.
    pub async fn verify(
        &self,
        reference: &str,
        digest: &str,
        keys: &PublicKeys,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            trust::verify(&repository, digest, keys).await
        };
        Box::pin(work).await.map_err(Error::during("verify", reference))
    }

    pub async fn push_built(
        &self,
        reference: &str,
        image: &Built,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            push::image(&repository, image).await
        };
        Box::pin(work).await.map_err(Error::during("push", reference))
    }

    /// The digest that a push to `reference` would replace. It is asked for as a writer, since
    /// many registries tell a mere reader nothing of a repository that does not exist yet.
    pub async fn occupant(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<Option<String>, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            error::if_found(pull::digest(&repository).await)
        };
        work.await.map_err(Error::during("look up", reference))
    }

    /// Pushes `image` to a tag whose [`Self::occupant`] is still `expected`.
    pub async fn swap(
        &self,
        reference: &str,
        image: &Built,
        expected: Option<&str>,
        credentials: &Credentials,
    ) -> Result<Swap, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Push, credentials).await?;
            push::swap(&repository, image, expected).await
        };
        Box::pin(work).await.map_err(Error::during("push", reference))
    }
}
