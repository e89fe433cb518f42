//! The options of one site, in a settings file.

use std::time::Duration;

use clap::Args;

use crate::units;

#[derive(Args)]
pub struct Site {
    #[arg(long, value_parser = units::duration)]
    pub delay: Option<Duration>,
    #[arg(long)]
    pub max_pages: Option<u32>,
    #[arg(long)]
    pub max_depth: Option<u32>,
    #[arg(long)]
    pub include: Option<Vec<String>>,
    #[arg(long)]
    pub exclude: Option<Vec<String>>,
    #[arg(long)]
    pub header: Vec<String>,
}
