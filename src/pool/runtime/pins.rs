//! Keeps workers on their CPUs. The kernel drops a pin silently when a cpuset changes or a CPU
//! goes offline, and never brings it back.

use std::io;

use super::seat::Pin;
use super::shared::Domain;
use crate::topology::{CpuSet, pin};

impl Pin {
    /// Pins the calling thread, which is the seat's worker from now on.
    pub fn adopt_current_thread(&mut self) -> io::Result<()> {
        self.thread = Some(pin::current_tid());
        let result =
            self.cpus.as_ref().map_or(Ok(()), pin::pin_current).and_then(|()| self.verify());
        self.lost = result.is_err();
        result
    }

    pub fn change(&mut self, cpus: Option<CpuSet>) -> io::Result<()> {
        if std::mem::replace(&mut self.cpus, cpus) == self.cpus { Ok(()) } else { self.restore() }
    }

    fn restore(&mut self) -> io::Result<()> {
        let (Some(thread), Some(cpus)) = (self.thread, &self.cpus) else { return Ok(()) };
        let result = pin::pin_thread(thread, cpus).and_then(|()| self.verify());
        self.lost = result.is_err();
        result
    }

    /// The kernel accepts a mask of which it can honour only a part.
    fn verify(&self) -> io::Result<()> {
        let (Some(thread), Some(cpus)) = (self.thread, &self.cpus) else { return Ok(()) };
        match pin::mask_of(thread)? {
            mask if mask == *cpus => Ok(()),
            mask => Err(io::Error::other(format!("it runs on CPUs {mask}, not on {cpus}"))),
        }
    }
}

impl Domain {
    /// Restores what pins it can, and gives the number of workers left without theirs.
    pub fn check_pins(&self) -> usize {
        let is_unpinned = |pin: &mut Pin| {
            let Err(error) = pin.verify() else {
                pin.lost = false;
                return false;
            };
            let known = pin.lost;
            let restored = pin.restore().is_ok();
            if !known {
                self.incidents.lost_pins.add_shared(1);
                tracing::warn!(node = %self.key.node, %error, restored, "a worker lost its pin");
            }
            !restored
        };
        self.seats().filter(|seat| is_unpinned(&mut seat.pin.lock())).count()
    }
}
