//! The state of each dataset, from its declaration to its commits.
//!
//! A dataset starts `Closed`, with addresses but no contents, and is opened when something first needs it. The pager
//! has a *view* of it, which says where in the store each block is. The host's writes and the workers' are applied to
//! the view, and a commit stores the view as the dataset's next version.
//!
//! **Invariant.** Datasets are only ever appended, and keep their addresses. An index therefore names the same dataset
//! in `datasets`, in the pager's views and in [`Writes`]. At most one dataset of each name is not `Replaced`.

use std::ops::Range;

use omr_dataset::{Extents, Manifest, Shape, Spread, View, Writes, check_name, fault};
use omr_paging::{Checked, Pager, Trouble};
use omr_protocol::store::{Datasets, StoreRequest};
use omr_support::message::Reason;

use super::connected::{Connected, explain};
use super::{addresses, process};
use crate::settings::settings;

#[derive(PartialEq)]
enum State {
    /// Not yet looked for, or not found.
    Closed,
    Open,
    /// Made again with another shape, at other addresses.
    Replaced,
}

struct Dataset {
    name: String,
    shape: Shape,
    spread: Spread,
    addresses: Range<u64>,
    state: State,
    /// It starts from zeros, and that is not yet committed.
    is_created: bool,
    is_changed: bool,
    /// The shape that the store had when the dataset was opened. A commit keeps it if it is typed, so that a program
    /// that declares typed data as bytes does not erase the type.
    stored_shape: Option<Shape>,
}

pub struct Registry {
    datasets: Vec<Dataset>,
    /// The program's variables that hold datasets' addresses, and what they hold.
    handles: Vec<(u64, u64)>,
    connected: Option<Connected>,
    /// The program forked before it connected to the store, so a child may have written datasets itself.
    has_earlier_child: bool,
    /// What the host has written since the datasets were last described to workers.
    written: Writes,
    pub open_entries: usize,
    pub has_entered: bool,
}

fn forked(name: &str) -> Reason {
    fault(name, "a forked child cannot use the datasets that its parent has opened; fork before using them")
}

impl Registry {
    pub const fn new() -> Self {
        Self {
            datasets: Vec::new(),
            handles: Vec::new(),
            connected: None,
            has_earlier_child: false,
            written: Writes::new(),
            open_entries: 0,
            has_entered: false,
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.datasets.iter().position(|dataset| dataset.name == name && dataset.state != State::Replaced)
    }

    pub fn is_in_use(&self, name: &str) -> bool {
        self.connected.is_some() && self.find(name).is_some()
    }

    fn is_forked(&self) -> bool {
        self.connected.as_ref().is_some_and(|connected| connected.owner != std::process::id())
    }

    fn pager(&mut self) -> Option<&mut Pager> {
        let is_forked = self.is_forked();
        self.connected.as_mut().filter(|_| !is_forked).map(|connected| &mut connected.pager)
    }

    /// Returns the dataset's address, which all declarations of one name share.
    pub fn declare(
        &mut self,
        name: &str,
        shape: Shape,
        spread: Spread,
        creates: bool,
    ) -> Result<u64, Reason> {
        check_name(name)?;
        let bytes = shape
            .bytes()
            .ok_or_else(|| fault(name, format_args!("{shape} is too large; keep it under 32 TiB")))?;
        if self.is_forked() {
            return Err(forked(name));
        }
        if let Some(index) = self.find(name) {
            let fits = self.datasets[index].shape.fits(&shape);
            if creates && (fits || self.connected.is_some()) {
                self.collect().map_err(explain)?;
                let dataset = &mut self.datasets[index];
                (dataset.is_created, dataset.is_changed) = (fits, false);
                dataset.state = if fits { State::Closed } else { State::Replaced };
                if fits {
                    (dataset.shape, dataset.spread) = (shape.clone(), spread);
                }
                let replaced = fault(name, "it was made again with another shape; use the new pointer");
                let close = |views: &mut Vec<View>| {
                    views.iter_mut().skip(index).take(1).for_each(|view| view.fault = Some(replaced.clone()))
                };
                self.pager().map_or(Ok(()), |pager| pager.change_views(close)).map_err(explain)?;
            } else if !fits {
                let earlier = &self.datasets[index].shape;
                return Err(fault(
                    name,
                    format_args!("the program declares it as {earlier} and as {shape}; make them agree"),
                ));
            }
            if fits {
                return Ok(self.datasets[index].addresses.start);
            }
        }
        let addresses = addresses::reserve(bytes)
            .ok_or_else(|| fault(name, "there is no room for it in the address space; check `ulimit -v`"))?;
        let (name, start, state) = (name.into(), addresses.start, State::Closed);
        self.datasets.push(Dataset {
            name,
            shape,
            spread,
            addresses,
            state,
            is_created: creates,
            is_changed: false,
            stored_shape: None,
        });
        Ok(start)
    }

    pub fn add_handle(&mut self, handle: u64, address: u64) {
        self.handles.push((handle, address));
    }

    /// If `handle` is a variable that holds a dataset's address, returns that address. It must be the address of a
    /// loaded symbol.
    pub fn behind(&self, handle: u64) -> Option<u64> {
        // The handle's library may have been unloaded, and another's variable may lie there now.
        // SAFETY: a handle is aligned, so it lies in the page of that symbol.
        let is_current = |address| unsafe { (handle as *const u64).read_volatile() } == address;
        self.handles
            .iter()
            .find(|&&(known, address)| known == handle && is_current(address))
            .map(|&(_, address)| address)
    }

    fn connect(&mut self) -> Result<&mut Connected, Trouble> {
        if self.connected.is_none() {
            self.has_earlier_child = process::has_child();
            self.connected = Some(Connected::new()?);
            self.set_modest(self.open_entries == 0);
        }
        Ok(self.connected.as_mut().expect("just made"))
    }

    /// Gives every dataset a view, and opens the closed ones among `wanted`. If one cannot be opened, its view records
    /// why.
    fn open(&mut self, wanted: Range<usize>) -> Result<(), Trouble> {
        self.connect()?;
        let Some(connected) = &mut self.connected else { return Ok(()) };
        for (index, dataset) in self.datasets.iter_mut().enumerate() {
            let is_new = index == connected.pager.views().len();
            let opened = match dataset.state {
                State::Closed if wanted.contains(&index) => {
                    match connected.open(&dataset.name, &dataset.shape, dataset.is_created) {
                        Err(Trouble::Dataset(reason)) => Err(reason),
                        other => Ok(other?),
                    }
                }
                _ if is_new => {
                    Err(fault(&dataset.name, "it was made again with another shape; use the new pointer"))
                }
                _ => continue,
            };
            if let Ok(manifest) = &opened {
                (dataset.state, dataset.stored_shape) = (State::Open, manifest.shape.clone());
            }
            if is_new {
                // SAFETY: `declare` set the range aside.
                unsafe { connected.pager.window().take_over(dataset.addresses.clone())? };
            }
            let (fault, manifest) = (opened.as_ref().err().cloned(), opened.unwrap_or_default());
            let view = View {
                name: dataset.name.clone(),
                shape: dataset.shape.clone(),
                spread: dataset.spread,
                addresses: dataset.addresses.clone(),
                next_version: manifest.version + 1,
                extents: manifest.extents,
                fault,
            };
            connected
                .pager
                .change_views(|views| if is_new { views.push(view) } else { views[index] = view })?;
        }
        Ok(())
    }

    /// Fails if the dataset at this address cannot be used.
    pub fn ensure_open(&mut self, address: u64) -> Result<&mut Pager, Reason> {
        let index = self.datasets.iter().position(|dataset| dataset.addresses.contains(&address));
        let index = index.expect("each reserved range has a dataset");
        if self.is_forked() {
            return Err(forked(&self.datasets[index].name));
        } else if self.datasets[index].state != State::Open {
            self.open(index..index + 1).map_err(explain)?;
        }
        let pager = &mut self.connect().map_err(explain)?.pager;
        pager.views()[index].fault.clone().map_or(Ok(pager), Err)
    }

    pub fn touch(&mut self, address: u64, writes: bool, checked: Vec<Checked>) -> Result<(), Reason> {
        self.ensure_open(address)?.fault(address, writes, checked).map(drop).map_err(explain)
    }

    pub fn shape_of(&mut self, name: &str) -> Result<Shape, Reason> {
        check_name(name)?;
        if let Some(own) = self.find(name).map(|index| &self.datasets[index]).filter(|own| own.is_created) {
            return Ok(own.shape.clone());
        } else if self.is_forked() {
            return Err(forked(name));
        }
        let connected = self.connect().map_err(explain)?;
        connected.latest(name, false).map_err(explain)?.shape.ok_or_else(|| connected.missing(name))
    }

    pub fn set_modest(&mut self, is_modest: bool) {
        self.pager().into_iter().for_each(|pager| pager.set_modest(is_modest));
    }

    pub fn for_workers(&mut self) -> Result<Datasets, Reason> {
        let is_forked = self.is_forked();
        if !is_forked {
            self.open(0..self.datasets.len()).and_then(|()| self.collect()).map_err(explain)?;
            self.set_modest(true);
            self.written.clear();
        }
        let Connected { pager, store, .. } = self.connect().map_err(explain)?;
        let mut views = pager.views().to_vec();
        views.iter_mut().filter(|_| is_forked).for_each(|view| view.fault = Some(forked(&view.name)));
        Ok(Datasets { store: store.clone(), views, most_bytes: settings().worker_memory })
    }

    fn apply(&mut self, writes: &Writes) -> Result<(), Trouble> {
        writes.keys().for_each(|&index| self.datasets[index].is_changed = true);
        let apply = |views: &mut Vec<View>| {
            writes.iter().for_each(|(&index, writes)| views[index].extents.apply(writes))
        };
        self.pager().filter(|_| !writes.is_empty()).map_or(Ok(()), |pager| pager.change_views(apply))
    }

    /// Stores the host's own writes, and takes them into the views.
    fn collect(&mut self) -> Result<(), Trouble> {
        let Some(pager) = self.pager() else { return Ok(()) };
        let writes = pager.seal()?;
        writes.iter().for_each(|(&index, new)| self.written.entry(index).or_default().apply(new));
        self.apply(&writes)
    }

    /// Applies workers' writes to the views, and returns the earlier state for [`Self::take_back`]. The inner error
    /// names a dataset in which the host has changed one of the same blocks.
    #[expect(
        clippy::type_complexity,
        reason = "the outer error stops the program, and the inner one does not"
    )]
    pub fn adopt(&mut self, writes: &Writes) -> Result<Result<Vec<(usize, Extents, bool)>, String>, Reason> {
        self.collect().map_err(explain)?;
        if let Some((&index, _)) =
            self.written.iter().find(|(index, own)| writes.get(index).is_some_and(|new| own.overlaps(new)))
        {
            return Ok(Err(self.datasets[index].name.clone()));
        }
        let views = self.connected.as_ref().map_or(&[][..], |connected| connected.pager.views());
        let before = writes
            .keys()
            .map(|&index| (index, views[index].extents.clone(), self.datasets[index].is_changed));
        let before = before.collect();
        self.apply(writes).map(|()| Ok(before)).map_err(explain)
    }

    pub fn take_back(&mut self, before: Vec<(usize, Extents, bool)>) -> Result<(), Reason> {
        self.collect().map_err(explain)?;
        before.iter().for_each(|&(index, _, was_changed)| self.datasets[index].is_changed = was_changed);
        let restore = |views: &mut Vec<View>| {
            before.into_iter().for_each(|(index, extents, _)| views[index].extents = extents)
        };
        self.pager().map_or(Ok(()), |pager| pager.change_views(restore)).map_err(explain)
    }

    pub fn commit_if_idle(&mut self, with_unwritten: bool) -> Result<(), Reason> {
        if self.open_entries == 0 { self.commit(with_unwritten) } else { Ok(()) }
    }

    /// Stores a new version of each changed dataset. One that was created but never written replaces the stored one
    /// only if `with_unwritten`, which is for a successful exit. A program that is killed before it writes thus loses
    /// nothing.
    pub fn commit(&mut self, with_unwritten: bool) -> Result<(), Reason> {
        if self.is_forked() {
            return Ok(());
        }
        self.collect().map_err(explain)?;
        let is_alone = if self.connected.is_some() { !self.has_earlier_child } else { !process::has_child() };
        let has_worked = is_alone && (self.has_entered || self.connected.is_some());
        for index in 0..self.datasets.len() {
            let Dataset { name, is_created, is_changed, addresses, .. } = &self.datasets[index];
            let (name, address) = (name.clone(), addresses.start);
            if !has_worked && *is_created && !is_changed && with_unwritten {
                // A run that only printed its usage must not wipe the last run's results, nor a parent its children's.
                let old = self.connect().and_then(|connected| connected.latest(&name, false));
                if old.is_ok_and(|old| old.shape.is_some()) {
                    continue;
                }
            } else if !(*is_changed || *is_created && with_unwritten) {
                continue;
            }
            self.ensure_open(address)?;
            self.commit_one(index).map_err(explain)?;
        }
        Ok(())
    }

    fn commit_one(&mut self, index: usize) -> Result<(), Trouble> {
        let pager = &mut self.connect()?.pager;
        if !pager.views()[index].extents.stragglers().is_empty() {
            // Merging any write also tidies the whole dataset.
            let mut some = Extents::default();
            pager.views()[index].extents.iter().take(1).for_each(|(first, run)| some.set(first, run));
            let moved = pager.merge(vec![[(index, some)].into()])?;
            self.apply(&moved)?;
        }
        let dataset = &mut self.datasets[index];
        (dataset.is_created, dataset.is_changed) = (false, false);
        let shape = dataset
            .stored_shape
            .clone()
            .filter(|stored| stored.element.is_typed())
            .or(Some(dataset.shape.clone()));
        let pager = &mut self.connect()?.pager;
        let View { name, next_version: version, extents, .. } = pager.views()[index].clone();
        pager.client.ask(&StoreRequest::Commit { name, manifest: Manifest { version, shape, extents } })?;
        pager.change_views(|views| views[index].next_version += 1)
    }
}
