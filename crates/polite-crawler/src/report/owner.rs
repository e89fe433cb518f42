//! What a site's owner is told besides the requests: who sent them, and which of the site's rules bound them.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::filter::Subject;
use super::log::{Logged, Micros, Sender, host_of};
use super::words::{excerpt, time};

const MOST_SENDERS: usize = 10;
const MOST_FILES: usize = 8;
const MOST_RULES: usize = 201;

#[derive(Default)]
pub(super) struct ForTheOwner {
    senders: Vec<Sender>,
    /// By the URL of a robots.txt, when it was last read and its lines that bound us.
    rules: BTreeMap<String, (Micros, Vec<String>)>,
}

impl ForTheOwner {
    /// For a request that counts.
    pub(super) fn take_sender(&mut self, request: &Logged) {
        if let Some(sender) = &request.sender
            && self.senders.len() < MOST_SENDERS
            && !self.senders.contains(sender)
        {
            self.senders.push(sender.clone());
        }
    }

    /// For any request up to the period's end. The rules in force may be older than the period, and from another host.
    pub(super) fn take_rules(&mut self, request: &Logged, subject: &Subject) {
        let Some(file) = request.robots_url.as_ref().filter(|file| subject.has_host(host_of(file))) else {
            return;
        };
        let rules = match (&request.rules, request.facts.status) {
            (Some(rules), _) => rules.iter().take(MOST_RULES).cloned().collect(),
            (None, Some(400..500)) if !request.facts.has_failed => Vec::new(),
            _ => return,
        };
        if self.rules.len() < MOST_FILES || self.rules.contains_key(file) {
            self.rules.insert(file.clone(), (request.facts.end, rules));
        }
    }

    pub(super) fn senders(&self) -> Markup {
        html! {
            @for Sender { agent, user_agent, contact } in &self.senders {
                p.sender {
                    "Our name in robots.txt is " b { (excerpt(agent)) } "."
                    @if let Some(header) = user_agent { " Our User-Agent is " code { (excerpt(header)) } "." }
                    @if let Some(contact) = contact { " You can reach us at " b { (excerpt(contact)) } "." }
                }
            }
        }
    }

    pub(super) fn rules(&self) -> Markup {
        html! {
            h2 { "The rules that we followed" }
            @if self.rules.is_empty() { p { "These logs do not have the rules of its robots.txt." } }
            @for (file, (read_at, rules)) in &self.rules {
                p {
                    (excerpt(file)) ", as last read at " (time(*read_at))
                    @if rules.is_empty() { ", had no rules for us." } @else { ", had these lines for us:" }
                }
                @if !rules.is_empty() { pre { @for rule in rules { (excerpt(rule)) "\n" } } }
            }
        }
    }
}
