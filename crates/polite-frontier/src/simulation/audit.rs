//! The last check of a run: what the state says, against what the servers saw.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::checker::Promise;
use super::database::Link;
use super::web::{Path, Target};
use super::world::World;
use crate::api::frontier::Frontier;
use crate::clock::Wall;
use crate::driver::Backend;
use crate::error::Result;
use crate::scheduler::report::{Hold, RobotsState, UrlState};

/// Every acknowledged URL must have a fate that the servers' side bears out.
pub(super) async fn audit(world: &World, wall: Wall) -> Result<()> {
    let backend = match world.is_cluster {
        true => Backend::Cluster(Link::new(&world.database, Duration::ZERO)),
        false => Backend::Alone(world.records.clone()),
    };
    let (console, driver) = Frontier::console().start_driver(backend, wall, 0).await?;
    tokio::spawn(driver);
    let known: Vec<Target> = world.checker.lock().pages.keys().copied().collect();
    let mut fates = BTreeMap::new();
    for &target in &known {
        fates.insert(target, console.explain(&target.url()).await?);
    }
    let survey = console.survey().await?;
    let checker = &mut *world.checker.lock();
    let mut owed: BTreeSet<Target> =
        known.iter().copied().filter(|target| checker.pages[target].is_promised).collect();
    // A page's outcome and its links are saved together or not at all.
    owed.extend(
        known
            .iter()
            .filter(|&target| fates[target].state == UrlState::Done)
            .flat_map(|&page| world.web.links(page)),
    );
    for target in owed {
        let (Path::Page(number), fate) = (target.path, &fates[&target]) else { continue };
        let is_borne_out = match fate.state {
            UrlState::Done => checker.pages[&target].was_answered && fate.status == Some(200),
            UrlState::Denied => checker.may_deny(target.origin, number) && checker.pages[&target].was_noticed,
            UrlState::Failed => checker.may_fail(target) && checker.pages[&target].was_noticed,
            UrlState::Folded => checker.may_fold(target.origin, number),
            UrlState::Queued if checker.may_be_at_page_limit(target.origin.host) => true,
            // An operator's pause is reported in place of an embargo, so the origin is asked too.
            UrlState::Queued => {
                fate.host.as_ref().is_some_and(|host| host.hold == Some(Hold::Embargo))
                    || fate.origin.as_ref().is_some_and(|it| {
                        matches!(it.robots, RobotsState::Embargoed(_) | RobotsState::Unreachable)
                    })
            }
            _ => checker.was_forgotten(target.origin.host),
        };
        checker.require(is_borne_out, Promise::NothingLost, || {
            format!("{} is {}: {:?}", fate.url, fate.state, fate.host)
        });
    }
    let count = |state| fates.values().filter(|fate| fate.state == state).count() as u64;
    let (counted, urls) = (
        [UrlState::Queued, UrlState::Done, UrlState::Denied, UrlState::Failed].map(count),
        survey.stats.urls,
    );
    let agrees = counted == [urls.queued, urls.done, urls.denied, urls.failed];
    checker.require(agrees, Promise::NothingLost, || {
        format!("the fates are {counted:?}, and the figures {urls:?}")
    });
    Ok(())
}
