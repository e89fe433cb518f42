//! `frontier check`.

use std::io::{self, Write};
use std::process::ExitCode;

use frontier_control::state::State;
use polite_frontier::Checkup;
use robots_policy::printable;

use crate::failure::Usage;

fn describe(checkup: &Checkup, is_repaired: bool) -> Vec<String> {
    let mut lines: Vec<_> = checkup.damage.iter().map(|damage| format!("damage: {damage}")).collect();
    lines.extend(checkup.lost_urls.iter().map(|(host, urls)| format!("lost: {urls} URLs of {host}")));
    if checkup.has_losses {
        let lost: u64 = checkup.lost_urls.iter().map(|(_, urls)| urls).sum();
        lines.push(format!(
            "{} URLs can be read, and {lost} are known to be lost; others may have left no trace",
            checkup.kept_urls
        ));
    }
    lines.extend(checkup.originals.iter().map(|folder| format!("the damaged files are kept in {folder:?}")));
    lines.push(String::from(match (checkup.damage.is_empty(), is_repaired, checkup.has_losses) {
        (true, ..) => "the state is sound",
        (false, false, false) => "the state is damaged; --repair mends it, and loses nothing",
        (false, false, true) => "the state is damaged; --repair keeps all that can be read",
        (false, true, false) => "repaired: 0 URLs were lost",
        (false, true, true) => {
            "repaired: every host waits an hour and reads its robots.txt again; look at `frontier scope`, and add the seeds again"
        }
    }));
    lines
}

pub(crate) async fn run(state: State, repairs: bool) -> anyhow::Result<ExitCode> {
    let State::Folder(folder) = state else {
        return Err(
            Usage("check takes a state folder; a database has checks and backups of its own".into()).into()
        );
    };
    let checkup =
        if repairs { polite_frontier::repair(folder).await? } else { polite_frontier::check(folder).await? };
    describe(&checkup, repairs).iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
    Ok(if repairs || checkup.damage.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
