//! Reads one artifact, descending into its packages.

use std::io::{self, Read};

use super::budget::{self, Budget};
use super::discover::{Artifact, Discovery};
use super::package::{self, Package};
use super::place::is_excluded;
use super::spool::Spool;
use super::{CudaFile, Options, Place};
use crate::inventory::{Host, Inventory};
use crate::parse::bytes::{Bytes, open};
use crate::parse::format::{Format, HEAD_BYTES, LONG_HEAD_BYTES};
use crate::parse::{Depth, Job, Reader};

pub(super) enum Found {
    Device(Box<CudaFile>),
    HostOnly(Place, Box<Host>),
    Other,
    Unreadable(Place, String),
    /// Named by a thin archive inside a package, and so never opened by that name.
    ThinMember {
        archive: Place,
        name: String,
    },
    /// Named by a thin archive on disk, and an artifact in its own right.
    ReadElsewhere,
}

/// A file about to be read.
#[derive(Clone)]
pub(super) struct Visit {
    pub place: Place,
    /// Packages and compression layers around it.
    pub depth: usize,
    pub in_static_library: bool,
}

impl Visit {
    pub fn member(&self, name: &str) -> Self {
        Self { place: self.place.inside(name), depth: self.depth, in_static_library: false }
    }

    /// Names never decide what a file is. But where the name says binary and the first bytes
    /// do not, those bytes may be damaged, so the file is searched instead of skipped.
    pub fn should_be_binary(&self) -> bool {
        const ENDINGS: [&str; 10] =
            ["so", "dll", "pyd", "exe", "o", "obj", "a", "lib", "fatbin", "cubin"];
        let mut parts = self.place.file_name().rsplit('.');
        let ending = parts.find(|part| part.parse::<u32>().is_err()).unwrap_or_default();
        self.in_static_library || ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
    }

    /// Turns a failure into a result, so that the rest of the artifact is still read.
    pub fn settle(&self, result: io::Result<Vec<Found>>) -> Vec<Found> {
        result
            .unwrap_or_else(|error| vec![Found::Unreadable(self.place.clone(), error.to_string())])
    }
}

pub(super) struct Visitor<'a> {
    pub artifact: &'a Artifact,
    pub discovery: &'a Discovery,
    pub options: &'a Options<'a>,
    pub reader: &'a Reader,
    pub budget: Budget<'a>,
}

impl Visitor<'_> {
    /// Also tells whether the artifact is a package.
    pub fn artifact(&self) -> (Vec<Found>, bool) {
        let visit =
            Visit { place: self.artifact.place.clone(), depth: 0, in_static_library: false };
        let mut is_package = false;
        let found = visit.settle(open(&self.artifact.path).and_then(|file| {
            let bytes = Bytes::whole(&file)?;
            is_package = Package::of(&bytes.up_to(0, HEAD_BYTES)?).is_some();
            self.bytes(bytes, &visit)
        }));
        match self.budget.refusal() {
            Some(reason) => (vec![Found::Unreadable(visit.place, reason.into())], is_package),
            None => (found, is_package),
        }
    }

    pub fn is_excluded(&self, visit: &Visit) -> bool {
        is_excluded(&visit.place, self.options.exclude)
    }

    pub fn bytes(&self, bytes: Bytes, visit: &Visit) -> io::Result<Vec<Found>> {
        let Some(package) = Package::of(&bytes.up_to(0, HEAD_BYTES)?) else {
            return self.parse(bytes, visit).map(|found| vec![found]);
        };
        let inner = || budget::deeper(visit.depth).map(|depth| Visit { depth, ..visit.clone() });
        match package {
            Package::Zip => package::zip::read(self, bytes, &inner()?),
            Package::StaticLibrary => package::ar::read(self, bytes, &inner()?),
            _ => self.stream(
                &mut io::BufReader::with_capacity(64 << 10, bytes.cursor()),
                None,
                visit,
            ),
        }
    }

    /// Leaves the rest of `stream` unread if its first bytes show that it holds no device code.
    pub fn stream(
        &self,
        stream: &mut dyn Read,
        size: Option<u64>,
        visit: &Visit,
    ) -> io::Result<Vec<Found>> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        let mut wanted = HEAD_BYTES;
        loop {
            stream.take((wanted - head.len()) as u64).read_to_end(&mut head)?;
            if head.len() < wanted || wanted >= LONG_HEAD_BYTES || !Format::is_undecided(&head) {
                break;
            }
            wanted *= 4;
        }
        let inner = || budget::deeper(visit.depth).map(|depth| Visit { depth, ..visit.clone() });
        match Package::of(&head) {
            Some(Package::Tar) => package::tar::read(self, &mut head.chain(stream), &inner()?),
            Some(Package::Compressed(codec)) => {
                let mut expanded = self.budget.meter(codec.decoder(head.chain(stream))?);
                self.stream(&mut expanded, None, &inner()?)
            }
            None if Format::of(&head).is_none() && !visit.should_be_binary() => {
                Ok(vec![Found::Other])
            }
            _ => {
                self.budget.check_member_size(size.unwrap_or(0))?;
                self.bytes(Spool::fill(head, stream, &self.budget)?.bytes()?, visit)
            }
        }
    }

    fn parse(&self, bytes: Bytes, visit: &Visit) -> io::Result<Found> {
        let job = FileJob { visitor: self, place: &visit.place };
        let place = visit.place.clone();
        Ok(match self.reader.read(bytes, visit.should_be_binary(), &job)? {
            None => Found::Other,
            Some(inventory) if inventory.images().next().is_some() => {
                Found::Device(Box::new(CudaFile {
                    place,
                    inventory,
                    in_static_library: visit.in_static_library,
                }))
            }
            Some(Inventory { damage, .. }) if !damage.is_empty() => {
                Found::Unreadable(place, damage.join("; "))
            }
            Some(Inventory { host, .. }) => {
                host.map_or(Found::Other, |host| Found::HostOnly(place, host.into()))
            }
        })
    }
}

struct FileJob<'a> {
    visitor: &'a Visitor<'a>,
    place: &'a Place,
}

impl Job for FileJob<'_> {
    fn depths(&self, so_far: &Inventory) -> Vec<Vec<Depth>> {
        (self.visitor.options.plan)(self.place, so_far)
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        self.visitor.budget.spend(bytes)
    }

    fn finished(&self, bytes: u64) {
        self.visitor.budget.progress.done(bytes);
    }
}
