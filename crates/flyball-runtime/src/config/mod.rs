//! What a user configures: task files, the playbook, limits, models and their prices.
//!
//! This folder must not know `Project`, nor where runs are kept or how they are shown.

mod demo;
mod endpoints;
mod fork;
mod init;
mod limits;
pub(crate) mod playbook;
mod prices;
mod resume;
mod settings;
mod steps_file;
mod task;
mod toml_file;

pub use demo::create_demo;
pub(crate) use endpoints::{Endpoints, own_settings};
pub use fork::ForkChanges;
pub use init::{TASK_FILE, write_task_file, write_task_file_for};
pub use limits::NewLimits;
pub(crate) use limits::{dollars, not_blank, within};
pub use playbook::PLAYBOOK_FILE;
pub(crate) use playbook::PlaybookFile;
pub use prices::{price_list, update_prices};
pub use resume::ResumeChanges;
pub(crate) use settings::loop_config;
pub use steps_file::read_steps;
pub use task::TaskFile;
pub(crate) use task::{Prepared, endpoint_of};
pub(crate) use toml_file::{TomlFile, read_text};
