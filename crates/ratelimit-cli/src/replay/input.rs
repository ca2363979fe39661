//! Log files, read line by line and merged by time.

use std::{
    fmt,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use http::HeaderName;
use indicatif::{ProgressBar, ProgressStyle};
use memchr::memchr2;
use serde::Serialize;

use crate::access_log::{Entry, Parser, Unreadable};

const MAX_LINE_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const SHOWN_CHARACTERS: usize = 120;

/// The entries of all logs.
pub(super) struct Logs {
    /// Each log that has not ended, with its next entry.
    open: Vec<(Log, Entry)>,
    parser: Parser,
    pub(super) skipped: Skipped,
}

/// The lines that could not be read.
#[derive(Default)]
pub(super) struct Skipped {
    pub(super) count: u64,
    pub(super) first: Option<SkippedLine>,
}

#[derive(Serialize)]
pub(super) struct SkippedLine {
    file: String,
    line: u64,
    reason: String,
    text: String,
}

impl Logs {
    pub(super) fn open(
        paths: &[PathBuf],
        headers: Vec<HeaderName>,
        progress: &ProgressBar,
    ) -> Result<Self> {
        let sizes = paths.iter().map(|path| path.metadata().ok().filter(|it| it.is_file()));
        let template = match sizes.map(|it| Some(it?.len())).sum::<Option<u64>>() {
            Some(bytes) => {
                progress.set_length(bytes);
                "{wide_bar} {bytes} of {total_bytes}, {eta} left"
            }
            None => "{spinner} {bytes} read",
        };
        progress.set_style(ProgressStyle::with_template(template)?);

        let mut all =
            Self { open: Vec::new(), parser: Parser::new(headers), skipped: Skipped::default() };
        for path in paths {
            let mut log = Log::open(path, progress)
                .with_context(|| format!("cannot read {}", path.display()))?;
            if let Some(first) = log.next(&mut all.parser, &mut all.skipped)? {
                all.open.push((log, first));
            }
        }
        Ok(all)
    }

    /// The earliest of the logs' next entries.
    pub(super) fn next(&mut self) -> Result<Option<Entry>> {
        let earliest = self.open.iter_mut().enumerate().min_by_key(|(_, (_, entry))| entry.time);
        let Some((place, (log, entry))) = earliest else { return Ok(None) };
        Ok(Some(match log.next(&mut self.parser, &mut self.skipped)? {
            Some(next) => std::mem::replace(entry, next),
            None => self.open.remove(place).1,
        }))
    }
}

struct Log {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: u64,
    ending: Option<u8>,
}

impl Log {
    fn open(path: &Path, progress: &ProgressBar) -> Result<Self> {
        let (name, source): (_, Box<dyn Read + Send>) = if path == "-" {
            ensure!(!io::stdin().is_terminal(), "name a log file, or pipe one in");
            ("standard input".to_owned(), Box::new(io::stdin()))
        } else {
            (path.display().to_string(), Box::new(File::open(path)?))
        };
        let (mut source, mut start) = (progress.wrap_read(source), Vec::new());
        source.by_ref().take(2).read_to_end(&mut start)?;
        let is_gzip = start == GZIP_MAGIC;
        let source = Cursor::new(start).chain(source);
        let source: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
        let reader = BufReader::with_capacity(BUFFER_BYTES, source);
        Ok(Self { name, reader, line: Vec::new(), number: 0, ending: None })
    }

    fn next(&mut self, parser: &mut Parser, skipped: &mut Skipped) -> Result<Option<Entry>> {
        while self.read_line().with_context(|| format!("cannot read {} to its end", self.name))? {
            // Any line may start with a byte-order mark once files are joined, and with the hole
            // that rotation by truncating leaves.
            let text = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
            let text = text[text.iter().take_while(|byte| **byte == 0).count()..].trim_ascii();
            let why = match self.line.len() {
                ..=MAX_LINE_BYTES if text.is_empty() => continue,
                ..=MAX_LINE_BYTES => match parser.parse(text) {
                    Ok(entry) => return Ok(Some(entry)),
                    Err(why) => why,
                },
                _ => Unreadable::TooLong,
            };
            skipped.count += 1;
            skipped.first.get_or_insert_with(|| SkippedLine {
                file: self.name.clone(),
                line: self.number,
                reason: why.to_string(),
                text: excerpt(text),
            });
        }
        Ok(None)
    }

    /// Whether there was another line. Of one that is too long, it keeps only enough to tell.
    ///
    /// A line ends at CR or LF, so CRLF leaves an empty one, which gets no number.
    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            self.line
                .extend_from_slice(&buffer[..length.min(MAX_LINE_BYTES + 1 - self.line.len())]);
            let ending = end.map(|end| buffer[end]);
            self.reader.consume(length + usize::from(end.is_some()));
            if end.is_some() || length == 0 {
                let is_crlf =
                    self.line.is_empty() && (self.ending, ending) == (Some(b'\r'), Some(b'\n'));
                self.number += u64::from(!is_crlf);
                self.ending = ending;
                return Ok(end.is_some() || !self.line.is_empty());
            }
        }
    }
}

/// The start of a line, up to any query or headers, where API keys may be.
fn excerpt(line: &[u8]) -> String {
    let whole = String::from_utf8_lossy(line);
    let marks = ["?", "\"headers\"", "\"request_"].into_iter().filter_map(|mark| whole.find(mark));
    let longest = whole.char_indices().nth(SHOWN_CHARACTERS).map(|(at, _)| at);
    match marks.chain(longest).min() {
        Some(end) => format!("{}…", &whole[..end]),
        None => whole.into_owned(),
    }
}

impl fmt::Display for SkippedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, reason, text } = self;
        write!(f, "Line {line} of {file} is skipped, as {reason}: {}", super::text::printable(text))
    }
}
