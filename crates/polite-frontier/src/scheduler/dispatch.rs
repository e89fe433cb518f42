//! Whose turn it is. It knows hosts only by number, and by what each asks for.
//!
//! [`turns::Dispatch`] is the way in. It moves a host's [`seat::Seat`], and tells the parts that keep lists and
//! counts of seats: the places in `ready`, the limits in `limits` and `addresses`, and the `leases`.
//!
//! A ready host is never held up by a waiting one, and hosts that hang cannot stop those that answer. A host has one
//! of three healths:
//!
//! | health | meaning |
//! |---|---|
//! | doubtful | It has never been asked, or its last request failed or took 10 s. |
//! | started | It has since given a robots.txt promptly. |
//! | healthy | It has since given a page promptly. |
//!
//! Ready hosts are served in this order:
//!
//! 1. What was started is finished: a robots hop, or the first page under a new copy, goes first.
//! 2. Domains take turns in the order in which they became ready, and a domain's hosts take turns within its share.
//!    So subdomains buy no extra turns, in the whole crawl or at one address.
//! 3. Each step of priority is worth 10 s of waiting, so none starves.
//! 4. While a healthy host waits, hosts that are not healthy never get two turns in a row.
//!
//! That is among the hosts in memory. When a crawl has more than it can fetch from, they take turns there too.
//!
//! A request that hangs cannot be taken back, so slots are kept free beforehand, and only for as many hosts as could
//! use them. A library's caller turns this on by giving its concurrency as `max_in_flight`.
//!
//! | who | leaves a slot for each | of all slots |
//! |---|---|---|
//! | doubtful hosts | started or healthy host that has work | an eighth to a half |
//! | doubtful and started hosts together | healthy host that has work | a sixteenth to a quarter |
//! | one domain | host of another domain that has work | up to a half |
//!
//! One request at each address is kept for a healthy host there. At most 256 names are looked up at once.
//!
//! So a healthy host's wait does not depend on how many other hosts hang. With H healthy domains and S slots, the
//! simulator holds it to (4H + S) × T plus twice its delay, where T is the longer of the slowest healthy answer and
//! the rate cap's period.

mod addresses;
mod domains;
pub(crate) mod leases;
pub(crate) mod limits;
mod line;
mod ready;
pub(crate) mod seat;
pub(crate) mod turns;
