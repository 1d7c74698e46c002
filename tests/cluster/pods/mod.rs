//! With real pods, of which the controller is one.

mod api_service;
mod controller;
mod conversion;
mod private_images;
mod real_data;
mod rollback;
mod samples;
mod webhooks;
