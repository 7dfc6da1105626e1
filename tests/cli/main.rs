//! The command line, run as a user runs it. Expected figures are those in `tests/fixtures`.

mod forge;
mod pack;
mod support;

mod baseline;
mod commands;
mod committed;
mod coverage;
mod damage;
mod hostile;
mod limits;
mod overrides;
mod packages;
mod policy;
mod reports;
mod resources;
