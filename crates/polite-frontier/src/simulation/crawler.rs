//! A caller of the frontier: it fetches, adds and gives orders, and is sometimes careless.

use std::time::Duration;

use futures::future::pending;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::header::{LOCATION, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use tokio::time::{sleep, timeout};

use super::checker::{Checker, Life};
use super::web::{Answer, Path, Policy, Target, some_time};
use super::world::{LEASE_TIME, Sabotage, World};
use crate::api::frontier::Frontier;
use crate::api::lease::Lease;
use crate::api::no_turn::NoTurn;
use crate::api::request::Request;
use crate::api::streams::Notices;
use crate::error::Result;
use crate::scheduler::notices::notice::Reason;
use crate::scheduler::reply::Reply;

pub(super) struct Crawler<'a> {
    pub(super) world: &'a World,
    pub(super) frontier: &'a Frontier,
    pub(super) life: &'a (dyn Fn() -> Life + Sync),
    pub(super) wall: crate::clock::Wall,
}

impl Crawler<'_> {
    /// Fetches until the leases end or `stop` resolves, and then finishes what is in flight.
    pub(super) async fn fetch_until(&self, stop: impl Future) -> Result<()> {
        let at_once = if self.world.sabotage == Some(Sabotage::FetchOneAtATime) { 1 } else { 1000 };
        self.frontier
            .leases()
            .take_until(stop)
            .try_for_each_concurrent(at_once, |lease| self.fetch(lease, false))
            .await
    }

    /// Asks for turns, now and then, until the storm is over. Some are cancelled, and some give up early.
    pub(super) async fn take_turns(&self) -> Result<()> {
        let world = self.world;
        while world.takes_turns && world.is_stormy() {
            let page = world.web.some_page(&mut world.random.lock());
            let mut turn = self.frontier.turn(page.url()).longest_wait(world.some_time(world.span / 8));
            loop {
                let patience = if world.chance(8) { world.some_time(LEASE_TIME) } else { world.span };
                match timeout(patience, turn.next_lease()).await {
                    Ok(Ok(lease @ Lease::Robots(_))) => self.fetch(lease, true).await?,
                    Ok(Ok(lease)) => break self.fetch(lease, true).await?,
                    Ok(Err(NoTurn::Failed(error))) => return Err(error),
                    Ok(Err(_)) | Err(_) => break,
                }
            }
            sleep(world.some_time(world.span / 20)).await;
        }
        pending().await
    }

    async fn fetch(&self, lease: Lease, is_of_a_turn: bool) -> Result<()> {
        let world = self.world;
        let target = Target::parse(lease.url());
        let (mut answer, mut took) = world.web.answer(&mut world.random.lock(), target, world.now());
        if world.is_stormy() && world.chance(100) {
            (answer, took) = (Answer::Refused, Duration::ZERO);
        }
        let is_turn = is_of_a_turn && matches!(lease, Lease::Page(_));
        let begin = if is_turn { Checker::begin_turn } else { Checker::begin };
        // It hangs up when its lease runs out, and the next request may come in that very instant.
        let end = world.now() + took.min(LEASE_TIME);
        let visit = begin(&mut world.checker.lock(), (self.life)(), target, world.now(), end);
        world.busy.notify_waiters();
        if world.is_stormy() && world.chance(30) {
            world.checker.lock().hang_up(visit, world.now());
            return self.give_back(lease).await;
        }
        let is_answered = tokio::select! {
            biased;
            () = sleep(took) => true,
            () = lease.expired() => false,
        };
        let is_late = || lease.expired().now_or_never().is_some();
        if !is_answered || world.is_stormy() && world.chance(60) {
            let mut checker = world.checker.lock();
            checker.hang_up(visit, world.now());
            // A dropped lease is never acknowledged, so it is as uncertain as a late one.
            checker.tell(visit, Answer::Nothing, true, world.now());
            return Ok(());
        }
        if world.is_stormy() && world.chance(100) {
            // Its expiry counts as a failure, well before the answer is reported.
            world.checker.lock().tell(visit, Answer::Nothing, true, world.now());
            sleep(LEASE_TIME * 2).await;
        }
        let told_at = world.now();
        // The answer to a lease that another node has lent may be lost on its way there.
        let may_be_lost = is_of_a_turn && world.is_cluster;
        world.checker.lock().tell(visit, answer, is_late() || may_be_lost, told_at);
        let reply = self.reply(lease.url(), answer);
        let links = if answer == Answer::Page && !is_turn { world.web.links(target) } else { Vec::new() };
        links.iter().for_each(|&link| world.checker.lock().offer(link, Duration::ZERO));
        match lease {
            Lease::Robots(lease) => lease.finish(reply).await?,
            Lease::Page(lease) if world.takes_turns && answer == Answer::Page && world.chance(4) => {
                let unsettled = lease.end_request(reply)?;
                world.checker.lock().leave_unsettled(visit);
                sleep(world.some_time(LEASE_TIME)).await;
                let Some(saving) = unsettled.map(|page| page.settle(links.iter().map(|link| link.url())))
                else {
                    return Ok(());
                };
                if saving.is_late() {
                    return Ok(());
                }
                saving.await?;
            }
            Lease::Page(lease) => lease.finish(reply, links.iter().map(|link| link.url())).await?,
        }
        if world.checker.lock().acknowledge(visit, answer, told_at) {
            links.into_iter().for_each(|link| world.checker.lock().promise(link));
        }
        Ok(())
    }

    /// The checker is told of no answer, so the audit fails if this costs a try or starts an embargo.
    async fn give_back(&self, lease: Lease) -> Result<()> {
        match lease {
            _ if self.world.chance(2) => lease.release().await,
            Lease::Robots(lease) => lease.finish(Reply::not_sent("no open files")).await,
            Lease::Page(lease) => lease.finish(Reply::not_sent("no open files"), [""; 0]).await,
        }
    }

    pub(super) async fn read_notices(&self, mut notices: Notices) {
        while let Some(notice) = notices.next().await {
            if notice.reason != Reason::Duplicate {
                let page = Target::parse(&notice.url.parse().unwrap());
                self.world.checker.lock().pages.entry(page).or_default().was_noticed = true;
            }
        }
    }

    fn reply(&self, url: &url::Url, answer: Answer) -> Reply {
        let is_robots = Target::parse(url).rules_of().is_some();
        let is_hop = matches!(Target::parse(url).path, Path::Moved(_));
        let answer = match (self.world.sabotage, answer) {
            (Some(Sabotage::HideDisallows), Answer::Rules(policy)) => {
                Answer::Rules(Policy { closed: 0, ..policy })
            }
            (Some(Sabotage::HideCrawlDelay), Answer::Rules(policy)) => {
                Answer::Rules(Policy { delay: Duration::ZERO, ..policy })
            }
            (Some(Sabotage::ReadOutageAsNoRules), Answer::Error { .. }) if is_robots => Answer::NotFound,
            (Some(Sabotage::HideOverload), Answer::Error { .. }) if !is_robots => {
                Answer::Error { status: 500, retry_after: None }
            }
            (Some(Sabotage::HideOverloadOfHops), Answer::Error { retry_after: None, .. }) if is_hop => {
                Answer::Error { status: 500, retry_after: None }
            }
            _ => answer,
        };
        let mut headers = HeaderMap::new();
        let (status, body) = match answer {
            Answer::Nothing => return Reply::failed("no answer"),
            Answer::Refused => return Reply::refused("a private address"),
            Answer::Page => (200, String::new()),
            Answer::Rules(policy) => (200, policy.file()),
            Answer::NotFound => (404, String::new()),
            Answer::Redirect(to) => {
                headers.insert(LOCATION, to.url().parse().unwrap());
                (301, String::new())
            }
            Answer::Error { status, retry_after } => {
                headers.extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
                (status, String::new())
            }
        };
        Reply::new(url, StatusCode::from_u16(status).unwrap(), &headers).body(body)
    }

    /// Adds URLs and gives orders, now and then, until the storm is over.
    pub(super) async fn operate(&self) -> Result<()> {
        let world = self.world;
        while world.is_stormy() {
            let (page, kind, wait) = {
                let random = &mut world.random.lock();
                (world.web.some_page(random), random.u8(..40), some_time(random, world.span / 4))
            };
            let (host, name) = (page.origin.host, Target::host_name(page.origin.host));
            match kind {
                // In a cluster an order travels through the inbox, so there is no moment from which it must hold.
                0 if !world.is_cluster => {
                    let until = world.now() + wait;
                    world.checker.lock().propose_pause(host, until);
                    self.frontier.pause(&name, Some((self.wall)() + wait)).await?;
                    world.checker.lock().order_pause(host, until);
                }
                1 if !world.is_cluster => {
                    world.checker.lock().forget(host);
                    self.frontier.forget(&name).await?;
                }
                2 => {
                    world.checker.lock().pages.entry(page).or_default().is_reopened = true;
                    self.frontier.add([Request::new(page.url()).again()]).await?;
                }
                3 => {
                    world.checker.lock().retry_failed();
                    self.frontier.retry_failed().await?;
                }
                4..10 => {
                    world.checker.lock().add(page, world.now() + wait);
                    self.frontier.add([Request::new(page.url()).not_before((self.wall)() + wait)]).await?;
                    world.checker.lock().promise(page);
                }
                _ => {
                    let pages: Vec<_> = (0..world.web.hosts.div_ceil(2))
                        .map(|_| world.web.some_page(&mut world.random.lock()))
                        .collect();
                    pages.iter().for_each(|&page| world.checker.lock().add(page, Duration::ZERO));
                    self.frontier
                        .add(pages.iter().map(|page| Request::new(page.url()).priority(kind as i8 % 3)))
                        .await?;
                    pages.into_iter().for_each(|page| world.checker.lock().promise(page));
                }
            }
            sleep(wait).await;
        }
        Ok(())
    }
}
