//! A Helm chart as a revision. Helm renders it once for an [`Order`], and what comes of that is stored,
//! so that random values stay as they are and no later step needs Helm or a registry.

mod carrying;
mod content;
pub mod data;
pub mod hooks;
mod made_up;
mod manifests;
mod objects;
mod order;
pub mod passwords;
mod secret_text;
mod vocabulary;

pub use self::carrying::Replacements;
pub use self::content::{Served, content};
pub use self::made_up::MadeUp;
pub use self::manifests::Manifests;
pub use self::objects::{objects, tests};
pub use self::order::{Order, Refusal, Rendition, Source};
pub use self::vocabulary::Vocabulary;
