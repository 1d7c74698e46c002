//! With real pods, of which the controller is one.

mod controller;
mod real_data;
mod rollback;
mod samples;
mod webhooks;
