//! With real pods, of which the controller is one.

mod controller;
mod real_data;
mod samples;
mod webhooks;
