//! Real upgrades, replayed with generated objects in every CRD.

mod custom_resources;
mod generate;
mod objects;
mod pairs;
mod real_data;
mod site;
