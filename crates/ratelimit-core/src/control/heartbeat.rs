//! Telling the fleet that this instance is there.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Plane, link::Link};

const INTERVAL: Duration = Duration::from_secs(1);
/// However many hints come, and while the instance waits to be counted.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

impl Link {
    /// Sends heartbeats to one copy, for ever.
    pub(super) async fn keep_beating(&self, plane: &Plane, copy: usize) {
        let mut hints = self.hints.subscribe();
        loop {
            hints.mark_unchanged();
            if copy < self.store.copies() {
                self.beat(plane, copy).await;
            } else {
                self.census.lock().retire(copy);
            }
            sleep(SHORTEST_INTERVAL).await;
            if !self.census.lock().awaits(copy) {
                let _ = timeout(INTERVAL - SHORTEST_INTERVAL, hints.changed()).await;
            }
        }
    }

    async fn beat(&self, plane: &Plane, copy: usize) {
        let sent = plane.clock.now();
        let roster = Self::call(self.store.beat(copy, &plane.id.to_string())).await.ok();
        let fleet = {
            let mut census = self.census.lock();
            census.note(copy, roster, Instant::now());
            census.fleet()
        };
        if let (Some((instances, counted)), Some(shared)) = (fleet, plane.shared()) {
            shared.engine.set_fleet(instances, counted);
        }
        let Some(roster) = roster else { return };
        plane.follow_clock(roster.now, sent);
        if roster.joined {
            // A copy that did not know this instance may have lost what else it was sent.
            plane.state.lock().audit.send_again(copy);
            plane.report_due.notify_one();
        }
    }
}
