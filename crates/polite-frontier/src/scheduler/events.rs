//! What the scheduler is told and asked. Each module passes one kind of event to the parts that it concerns.

mod evicting;
mod filing;
mod leasing;
mod listening;
pub(crate) mod merging;
mod questions;
mod residence;
mod routing;
mod saving;
mod serving;
mod settling;
mod turn_taking;
