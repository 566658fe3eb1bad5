//! The page as one HTML document that loads nothing from anywhere.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

macro_rules! modules {
    ($($name:literal),*) => {
        [$((concat!("cltrace/", $name, ".js"), include_str!(concat!("../../viewer/", $name, ".js")))),*]
    };
}

const MODULES: &[(&str, &str)] = &modules!(
    "arrows", "banners", "callers", "calls", "details", "dom", "fields", "filter", "findings", "format", "kernels",
    "layout", "main", "minimap", "overview", "paint", "pointer", "programs", "server", "slices", "snapshot",
    "sortable", "state", "theme", "timeline", "totals"
);

const STYLE: &str = concat!(
    include_str!("../../viewer/style.css"),
    include_str!("../../viewer/timeline.css"),
    include_str!("../../viewer/narrow.css")
);

/// 128 random bits.
pub fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// With a `snapshot`, which is gzipped JSON, the page needs no server.
pub fn html(snapshot: Option<&[u8]>) -> Result<String> {
    let imports: serde_json::Map<_, _> = MODULES
        .iter()
        .map(|(name, code)| {
            ((*name).to_owned(), format!("data:text/javascript;base64,{}", STANDARD.encode(code)).into())
        })
        .collect();
    Ok(include_str!("../../viewer/index.html")
        .replace("$NONCE", &secret()?)
        .replace("$STYLE", STYLE)
        .replace("$IMPORTS", &serde_json::json!({"imports": imports}).to_string())
        .replace("$SNAPSHOT", &snapshot.map_or("served".to_owned(), |snapshot| STANDARD.encode(snapshot))))
}
