//! Tells long work that it should end: on request, or when its time is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Error, Result};

/// A signal that solvers and ops poll, every few milliseconds of work or more often. Clones share
/// it, and once it has fired it stays so. The default one fires only on request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Signal>);

#[derive(Debug, Default)]
struct Signal {
    has_fired: AtomicBool,
    timer: Option<Timer>,
    outer: Option<Stop>,
}

#[derive(Debug)]
struct Timer {
    limit: Duration,
    made: Instant,
    /// When the limit last began to run, in microseconds after `made`.
    renewed: AtomicU64,
}

impl Stop {
    /// A signal that fires with this one, on a request of its own, or after `limit`.
    #[must_use]
    pub fn within(&self, limit: Option<Duration>) -> Self {
        let timer = limit.map(|limit| Timer { limit, made: Instant::now(), renewed: 0.into() });
        Self(Arc::new(Signal { has_fired: false.into(), timer, outer: Some(self.clone()) }))
    }

    /// Fires it.
    pub fn request(&self) {
        self.0.has_fired.store(true, Ordering::Relaxed);
    }

    /// Lets its time limit run afresh from now.
    pub(crate) fn renew(&self) {
        if let Some(timer) = &self.0.timer {
            timer.renewed.store(timer.made.elapsed().as_micros() as u64, Ordering::Relaxed);
        }
    }

    /// Whether it has fired. This costs a load or two, and under a time limit a read of the clock.
    pub fn has_fired(&self) -> bool {
        let Signal { has_fired, timer, outer } = &*self.0;
        if timer.as_ref().is_some_and(Timer::has_run_out) {
            self.request();
        }
        has_fired.load(Ordering::Relaxed) || outer.as_ref().is_some_and(Self::has_fired)
    }

    /// An error of kind [`Stopped`](super::ErrorKind::Stopped) if it has fired.
    pub fn check(&self) -> Result<()> {
        if self.has_fired() { Err(Error::stopped("the work was stopped")) } else { Ok(()) }
    }
}

impl Timer {
    fn has_run_out(&self) -> bool {
        let renewed = Duration::from_micros(self.renewed.load(Ordering::Relaxed));
        self.made.elapsed().saturating_sub(renewed) >= self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_reaches_inwards_only() {
        let outer = Stop::default();
        let [first, second] = [None, Some(Duration::MAX)].map(|limit| outer.within(limit));
        first.request();
        assert!(first.check().is_err() && outer.check().is_ok() && second.check().is_ok());
        outer.request();
        assert!(second.has_fired());
    }

    #[test]
    fn a_limit_fires_it() {
        assert!(Stop::default().within(Some(Duration::ZERO)).has_fired());
    }
}
