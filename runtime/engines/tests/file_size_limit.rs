//! In a process of its own, since the limit holds for all threads.

use std::sync::Arc;

use omr_memory::spillable::Kept;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn what_cannot_be_spilled_stays_in_memory_on_any_thread() {
    let spill = || {
        let file = Arc::new(tempfile::tempfile().unwrap());
        let mut all = [1, 2, 3].map(|byte| Kept::from(&[byte; 100][..]));
        let spilled = all.each_mut().map(|kept| kept.spill(&file).is_ok());
        (spilled, all.map(|kept| kept.bytes().into_owned()))
    };
    let before = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(150), ..before }).unwrap();
    let outcomes = [std::thread::spawn(spill), std::thread::spawn(spill)].map(|thread| thread.join());
    setrlimit(Resource::Fsize, before).unwrap();
    for outcome in outcomes {
        assert_eq!(outcome.unwrap(), ([true, false, false], [1, 2, 3].map(|byte| vec![byte; 100])));
    }
}
