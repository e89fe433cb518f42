//! `frontier proxy`.
//!
//! A command does not serve its own requests. It starts the proxy as a process of its own, which all commands on that
//! state share, and which ends with the last of them.

mod attachment;
mod command;
mod greeting;
mod home;
mod listener;
mod service;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::ArgMatches;
use frontier_proxy::Credentials;

use crate::args::Proxy;
use crate::failure::Usage;
use crate::invocation::Invocation;
use attachment::Attachment;

pub(crate) async fn run(typed_args: Proxy, typed: &ArgMatches) -> anyhow::Result<ExitCode> {
    let invocation = Invocation::new::<Proxy>(typed)?;
    let args: Proxy = invocation.layers.parse()?;
    let state = args.common.state.parse()?;
    let home = home::folder_of(&state)?;
    if args.env {
        let running = Attachment::to_running(&home).await;
        let running = running
            .with_context(|| format!("no proxy is running on {}; start one with --listen", state.place()))?;
        for (name, value) in Credentials::open(&home)?.variables(running.greeting().address) {
            writeln!(io::stdout(), "export {name}='{}'", value.to_string_lossy().replace('\'', r"'\''"))?;
        }
    } else if let Some((program, arguments)) = typed_args.command.split_first() {
        let attachment = Attachment::starting_a_proxy_if_need_be(&home).await?;
        let ran = async {
            attachment.greeting().check_options(&args, &invocation.layers)?;
            command::run(
                program,
                arguments,
                Credentials::open(&home)?.variables(attachment.greeting().address),
            )
            .await
        };
        let ran = ran.await;
        attachment.leave().await;
        return ran;
    } else {
        let why = "give a command after --, or --listen PORT to stand as a service";
        anyhow::ensure!(args.listen.is_some() || args.until_unused, Usage(why.into()));
        service::run(invocation, &state, &home).await?;
    }
    Ok(ExitCode::SUCCESS)
}
