//! The page in real Chromium.

mod choosing;
mod deciding;
mod driver;
mod hostile;
mod pods;
mod upgrading;

use driver::{Browser, ENTER};

use super::*;
