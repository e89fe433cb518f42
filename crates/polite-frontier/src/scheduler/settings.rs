//! What the builder sets for the scheduler, by the part that reads it.

use super::budget::Budget;
use super::dispatch::limits::DispatchSettings;
use super::host::settings::HostSettings;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) hosts: HostSettings,
    pub(crate) dispatch: DispatchSettings,
    pub(crate) budget: Budget,
}

impl Settings {
    pub(crate) fn new(agent: &str) -> Self {
        Self {
            hosts: HostSettings::new(agent),
            dispatch: DispatchSettings::default(),
            budget: Budget::default(),
        }
    }
}
