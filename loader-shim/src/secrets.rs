//! Keeps passwords and tokens out of the command lines that a trace stores.

use std::ffi::OsStr;

use regex_lite::Regex;

const MASK: &str = "***";
/// The name of an option or a variable whose value is secret, such as `api-key`, `DB_PASSWORD` or `SECRET_KEY_BASE`.
const NAME: &str = r"[\w.-]*(?:token|key|secrets?|passw(?:or)?d|passphrase|pwd|credentials?)(?:[-_.\d][\w.-]*)?";
/// One word of a shell script, or one value in a URL's query.
const VALUE: &str = r#"(?:'[^']*'|"[^"]*"|\\.|[^\s&;|'"])+"#;

/// The words as text, with each secret masked. A word may be a whole script, as after `sh -c`.
pub fn masked(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<String> {
    let words: Vec<_> = words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()).collect();
    if words.len() < 2 {
        return words;
    }
    let regex = |pattern: String| Regex::new(&format!("(?is){pattern}")).expect("the patterns are valid");
    let option = regex(format!("^--?{NAME}$"));
    // Each keeps its first group, and masks the rest of its match.
    let secrets = [
        format!("^(--?{NAME}=).+"),
        format!(r"({NAME}=|(?:^|\s)--?{NAME}\s+){VALUE}"),
        format!(r#"((?:authorization|{NAME})"?:\s*(?:basic |bearer |token )?){VALUE}"#),
    ]
    .map(regex);
    // Over HTTP, the user may be a token too.
    let login = regex(r"(://[^/\s:@]*:|https?://)[^/\s]+@".to_owned());
    let mask = |(index, word): (usize, &String)| {
        if index > 0 && option.is_match(&words[index - 1]) && !word.starts_with("--") {
            return MASK.to_owned();
        }
        let word = login.replace_all(word, format!("${{1}}{MASK}@")).into_owned();
        secrets.iter().fold(word, |word, secret| secret.replace_all(&word, format!("${{1}}{MASK}")).into_owned())
    };
    words.iter().enumerate().map(mask).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked() {
        for (words, expected) in [
            (
                &["--token=s3 cr3t", "--api-key", "s3cr3t", "-password", "s3cr3t"][..],
                "--token=*** --api-key *** -password ***",
            ),
            (&["AWS_SECRET_ACCESS_KEY=s3cr3t", "--authToken=s3cr3t"], "AWS_SECRET_ACCESS_KEY=*** --authToken=***"),
            (&["postgres://me:s3@cr3t@db/x", "https://s3cr3t@host/a@b"], "postgres://me:***@db/x https://***@host/a@b"),
            (&["https://me:s3cr3t@host/?a=1&access_token=s3cr3t&b=2"], "https://***@host/?a=1&access_token=***&b=2"),
            (&["-c", "TOKEN=s3cr3t ./app --password 's3 cr3t' | tee"], "-c TOKEN=*** ./app --password *** | tee"),
            (
                &["-H", "Authorization: Bearer s3cr3t", r#"{"api_key": "s3cr3t"}"#],
                r#"-H Authorization: Bearer *** {"api_key": ***"#,
            ),
        ] {
            assert_eq!(masked([&["app"], words].concat())[1..].join(" "), expected);
        }
    }

    #[test]
    fn other_words_stay() {
        let words = [
            "key",
            "in.txt",
            "--keyint=5",
            "--max-tokens",
            "9",
            "--no-key",
            "--fast",
            "ssh://git@host:22/x",
            "a@b",
            "size=4",
        ];
        assert_eq!(masked(words), words);
    }
}
