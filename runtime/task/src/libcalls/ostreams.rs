//! Stand-ins for `std::cout`, `cerr` and `clog`, which write to the task's log.

use std::cell::Cell;
use std::sync::LazyLock;

use omr_abi::log::Event;
use omr_support::message::Number;

use crate::libcalls::output;
use crate::module::libraries::node_function;
use crate::state::ostream::{Ostream, STREAMS, StandIn};
use crate::state::{print_so_far, refuse, with_task};

thread_local! {
    static STAND_INS: [Cell<Option<Ostream>>; STREAMS.len()] = const { [const { Cell::new(None) }; _] };
}

const FLUSHES: [extern "C" fn() -> i32; STREAMS.len()] = [flush::<0>, flush::<1>, flush::<2>];

extern "C" fn flush<const INDEX: usize>() -> i32 {
    output::emit(&Event::Flush(STREAMS[INDEX]));
    0
}

/// `__omr_ostream`: takes an index into [`STREAMS`].
pub extern "C" fn ostream(index: u32) -> usize {
    let index = index as usize;
    if let Some(StandIn { ostream, .. }) = with_task(|task| task.ostreams.stand_ins[index]) {
        return ostream.0;
    }
    let ostream = STAND_INS
        .with(|all| all[index].get())
        .or_else(|| Ostream::writing_to(output::file(STREAMS[index]), FLUSHES[index]));
    let Some((ostream, format)) = ostream.zip(with_task(|task| task.entry.formats[index])) else {
        refuse(Number::NO_CODE.because("a node has no libstdc++ to print with; install it there"));
    };
    STAND_INS.with(|all| all[index].set(Some(ostream)));
    ostream.reset(format, 0);
    ostream.take_locale(None);
    let stand_in = StandIn { ostream, known: format, set_parts: 0, lent_width: 0 };
    with_task(|task| task.ostreams.stand_ins[index] = Some(stand_in));
    ostream.0
}

/// `__omr_sets_format`: precedes code that sets `parts` of the format of the stream that `address` lies in. In a region
/// that calls through pointers it precedes every use of a stream, so that the stand-in can pick up changes to the real
/// one.
pub extern "C" fn sets_format(address: usize, parts: u32) {
    with_task(|task| {
        if task.prints_at_once {
            task.hand_over_formats();
        }
        let mut all = task.ostreams.stand_ins.iter_mut().enumerate();
        let found =
            all.find_map(|(index, used)| Some((index, used.as_mut().filter(|used| used.contains(address))?)));
        let Some((index, used)) = found else { return };
        let may_be_outdated =
            std::mem::take(&mut task.ostreams.may_be_outdated[index]) || task.prints_at_once;
        if let Some(real) = task.node.shared_ostream(index).map(Ostream) {
            used.ostream.take_locale(Some(real));
            if may_be_outdated {
                used.follow(real);
            }
        }
        used.set_parts |= parts;
    });
}

/// `__omr_own_stream`: precedes a library call on a stream. A worker refuses one of the host's streams, on which its
/// own library would fail silently.
pub extern "C" fn own_stream(stream: usize) {
    let node = with_task(|task| task.node);
    static STANDARD: LazyLock<[Option<usize>; STREAMS.len()]> =
        LazyLock::new(|| STREAMS.map(|stream| node_function(stream.object_name()?)));
    if node.is_host() && STANDARD.contains(&Some(stream)) {
        print_so_far();
    } else if !node.is_host() && node.is_host_address(stream) {
        refuse(Number::HOST_BOUND_STATE.because(
            "a task uses a C++ stream of the host's; print to it in a `critical` block, or name std::cout or std::cerr",
        ));
    }
}
