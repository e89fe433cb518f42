//! Messages that other nodes have sent to a partition.

use crate::error::Result;
use crate::format::current::Message;
use crate::format::envelope::unseal;
use crate::format::key::{Key, Partition};

/// A node reads about this many stored bytes of its inbox for each commit, and acts on all of them.
#[cfg(any(test, feature = "postgres"))]
pub(crate) const BYTES_AT_ONCE: usize = 1 << 20;

/// About what the database adds to each row, in bytes.
#[cfg(any(test, feature = "postgres"))]
pub(crate) const ROW_OVERHEAD: u64 = 64;

/// One commit's messages for one partition, as they are stored.
pub(crate) struct InboxRow {
    pub(crate) partition: Partition,
    pub(crate) id: u64,
    pub(crate) sealed: Vec<u8>,
}

impl InboxRow {
    pub(crate) fn open(self) -> Result<Delivery> {
        let bytes = unseal(&Key::inbox(self.partition), self.sealed)?;
        Ok(Delivery { partition: self.partition, id: self.id, bytes })
    }
}

/// An [`InboxRow`] that has been checked and decompressed.
pub(crate) struct Delivery {
    pub(crate) partition: Partition,
    pub(crate) id: u64,
    bytes: Vec<u8>,
}

impl Delivery {
    /// In the order in which they were sent.
    pub(crate) fn for_each(&self, act: impl FnMut(Message<'_>)) -> Result<()> {
        for_each_message(self.partition, &self.bytes, act)
    }
}

/// Decodes a run of messages for a partition.
pub(crate) fn for_each_message(
    partition: Partition,
    mut run: &[u8],
    mut act: impl FnMut(Message<'_>),
) -> Result<()> {
    let key = Key::inbox(partition);
    while !run.is_empty() {
        act(key.take(&mut run)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::current::Command;
    use crate::store::outbox::Outbox;

    #[test]
    fn messages_arrive_in_the_order_in_which_they_were_sent() {
        let (mut outbox, partition) = (Outbox::default(), Partition(3));
        for host in ["a.com", "b.com"] {
            outbox.send(partition, &Message::Command(host, Command::Forget));
        }
        outbox.seal();
        let (row, mut hosts) =
            (InboxRow { partition, id: 1, sealed: outbox.batches()[&partition].clone() }, Vec::new());
        let note = |message: Message<'_>| {
            if let Message::Command(host, _) = message {
                hosts.push(host.to_owned());
            }
        };
        row.open().unwrap().for_each(note).unwrap();
        assert_eq!(hosts, ["a.com", "b.com"]);
    }
}
