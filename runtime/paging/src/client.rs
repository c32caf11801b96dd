//! Questions to the store helper.

use std::io::{Read, Write};

use omr_protocol::frame::{FrameReader, FrameWriter};
use omr_protocol::store::{Greeting, StoreAnswer, StoreRequest};
use omr_support::message::Reason;

use crate::Trouble;
use crate::pack_folder::PackFolder;

pub struct Client {
    /// Present if the store is a folder, whose packs can be mapped without the store helper.
    pub(crate) pack_folder: Option<PackFolder>,
    requests: FrameWriter<Box<dyn Write + Send>>,
    answers: FrameReader<Box<dyn Read + Send>>,
}

impl Client {
    pub fn new(
        reader: Box<dyn Read + Send>,
        writer: Box<dyn Write + Send>,
        greeting: &Greeting,
    ) -> Result<Self, Trouble> {
        let mut requests = FrameWriter::new(writer);
        requests.send(greeting).map_err(|_| Trouble::HelperLost)?;
        Ok(Self {
            pack_folder: greeting.settings.folder().map(|folder| PackFolder(folder.into())),
            requests,
            answers: FrameReader::new(reader),
        })
    }

    pub fn ask(&mut self, request: &StoreRequest) -> Result<StoreAnswer, Trouble> {
        let answer =
            self.requests.send(request).and_then(|_| self.answers.receive::<Result<StoreAnswer, Reason>>());
        answer.map_err(|_| Trouble::HelperLost)?.0.map_err(Trouble::Dataset)
    }
}
