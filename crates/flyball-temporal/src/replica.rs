use flyball_engine::machine::{Decoder, Encoder, Machine, Record};
use flyball_engine::{Error, ErrorKind, Event, Result};

/// A copy of a run's machine, made from its journal as that arrives.
#[derive(Debug, Default)]
pub(crate) struct Replica {
    decoder: Decoder,
    machine: Option<Machine>,
    pub(crate) records: usize,
    pub(crate) checksum: crc32fast::Hasher,
}

impl Replica {
    /// `observe` gets each record of the entry, with what it tells of.
    pub(crate) fn read(
        &mut self,
        entry: &str,
        mut observe: impl FnMut(Record, Vec<Event>),
    ) -> Result<()> {
        self.checksum.update(entry.as_bytes());
        for record in self.decoder.decode(entry)? {
            let events = match &mut self.machine {
                Some(machine) => machine.follow(&record)?,
                None => {
                    self.machine = Some(Machine::restore([record.clone()])?);
                    Vec::new()
                }
            };
            self.records += 1;
            observe(record, events);
        }
        Ok(())
    }

    pub(crate) fn machine(&self) -> Result<&Machine> {
        self.machine.as_ref().ok_or_else(empty)
    }

    /// What it takes to go on with the journal.
    pub(crate) fn into_parts(self) -> Result<(Machine, Encoder)> {
        Ok((self.machine.ok_or_else(empty)?, Encoder::after(&self.decoder)))
    }
}

fn empty() -> Error {
    Error::new(ErrorKind::Corrupt, "the run's journal is empty")
}
