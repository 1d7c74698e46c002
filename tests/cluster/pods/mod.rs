//! With real pods, of which the controller is one.

mod api_service;
mod charts;
mod controller;
mod conversion;
mod private_images;
mod real_data;
mod rollback;
mod samples;
mod verifying;
mod webhooks;

/// The AWS bundles own CRDs that the AWS charts ship, so the test of those runs alone.
static AWS_CRDS: parking_lot::RwLock<()> = parking_lot::RwLock::new(());
