//! Downloads, from a server on loopback.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;

use zip::write::SimpleFileOptions;

use crate::support::*;

const STORE: &str = "pusht/pusht_cchi_v7_replay.zarr";

fn archive(more: Option<&str>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in [format!("{STORE}/.zgroup").as_str()].into_iter().chain(more) {
        zip.start_file(
            name,
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
        )
        .unwrap();
        zip.write_all(b"contents").unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Answers one request with the first `sent` bytes of `body`. Returns the command that makes it.
fn serve(status: u16, body: &[u8], sent: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
    let response = [head.as_bytes(), &body[..sent]].concat();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(&response).unwrap();
    });
    format!("fetch pusht --dir data --url http://{address}/pusht.zip")
}

fn serve_whole(body: &[u8]) -> String {
    serve(200, body, body.len())
}

#[test]
fn an_interrupted_download_leaves_nothing_and_the_next_one_finishes() {
    let (scratch, whole) = (Scratch::new(), archive(None));
    assert!(scratch.error(&serve(200, &whole, 60)).contains("stopped after 60 B"));
    assert!(scratch.error(&serve(404, b"", 0)).contains("404"));
    assert!(
        scratch.error(&serve_whole(b"<html>Sign in</html>")).contains("not a whole zip archive")
    );
    assert_eq!(scratch.list("data"), [""; 0]);

    scratch.write("data/pusht.zip", &whole[..60]);
    let command = serve_whole(&whole);
    assert_eq!(scratch.text(&command), format!("data/{STORE}\n"));
    assert_eq!(scratch.read(&format!("data/{STORE}/.zgroup")), "contents");
    assert_eq!(scratch.list("data"), ["pusht", "pusht.zip"]);
    // The server is gone, so this one makes no request.
    assert_eq!(scratch.json(&command)["path"], format!("data/{STORE}"));
}

#[test]
fn a_checksum_can_be_required() {
    let (scratch, whole) = (Scratch::new(), archive(None));
    scratch.write("reference.zip", &whole);
    let hash = succeeds(&mut scratch.command("sha256sum", "reference.zip"))[..64].to_owned();
    let error = scratch.error(&format!("{} --sha256 00", serve_whole(&whole)));
    assert!(error.ends_with(&format!("its SHA-256 is {hash}, not 00")), "{error}");
    assert_eq!(scratch.list("data"), [""; 0]);
    let command = serve_whole(&whole);
    let checked = format!("{command} --sha256 {hash}");
    scratch.text(&checked);
    let file = format!("data/{STORE}/.zgroup");
    scratch.write(&file, "edited");
    assert!(scratch.error(&checked).starts_with(&format!("{file}: it differs from the archive's")));
    std::fs::remove_file(scratch.path(&file)).unwrap();
    scratch.text(&checked);
    assert_eq!(scratch.read(&file), "contents");
    assert!(
        scratch.error(&format!("{command} --sha256 00")).starts_with("data/pusht.zip: its SHA-256")
    );
}

#[test]
fn a_failed_unpack_leaves_no_dataset_and_no_entry_leaves_the_folder() {
    let mut damaged = archive(Some("pusht/last"));
    let at = damaged.windows(8).rposition(|bytes| bytes == b"contents").unwrap();
    damaged[at] ^= 1;
    let scratch = Scratch::new();
    let absolute = scratch.path("escaped").display().to_string();
    for (body, cause) in [
        (damaged, "its entry 'pusht/last' cannot be unpacked"),
        (archive(Some("../../escaped")), "leaves the folder"),
        (archive(Some(&absolute)), "leaves the folder"),
    ] {
        let error = scratch.error(&serve_whole(&body));
        assert!(error.contains(cause), "{error}");
        assert_eq!(
            (scratch.list(""), scratch.list("data")),
            (vec!["data".into()], vec!["pusht.zip".into()])
        );
        std::fs::remove_file(scratch.path("data/pusht.zip")).unwrap();
    }
}
