//! Gemini's generateContent. It takes each name in two spellings, such as `inlineData` and `inline_data`.

use serde_json::Value;

use super::{Flaw, Members, Result, Shape, allow_only, count, list, refuse_members, unbounded};

const TEXT_PARTS: &[&str] =
    &["functionCall", "functionResponse", "partMetadata", "text", "thought", "thoughtSignature"];

pub(super) fn shape(body: &Value) -> Result<Shape> {
    refuse_members(body, &[spelling(body, "cachedContent")?])?;
    allow_only(body, spelling(body, "serviceTier")?, &["flex", "standard"])?;
    for tool in list(&body["tools"]) {
        allow_members(tool, "the tool", &["functionDeclarations"])?;
    }
    let instruction = &body[spelling(body, "systemInstruction")?];
    for content in list(&body["contents"]).iter().chain([instruction]) {
        for part in list(&content["parts"]) {
            allow_members(part, "a part with", TEXT_PARTS)?;
            refuse_members(&part[spelling(part, "functionResponse")?], &["parts"])?;
        }
    }
    let config = &body[spelling(body, "generationConfig")?];
    allow_only(config, spelling(config, "responseModalities")?, &["TEXT"])?;
    Ok(Shape {
        cap: count(config, spelling(config, "maxOutputTokens")?)?,
        more_choices: count(config, spelling(config, "candidateCount")?)?.map_or(0, |it| it - 1),
        ..Shape::default()
    })
}

pub(super) fn cap(body: &Value, members: &mut Members<'_>, cap: u32) -> Result<()> {
    let config = spelling(body, "generationConfig")?;
    members.set(&[config, spelling(&body[config], "maxOutputTokens")?], cap.into())
}

fn is_spelling(written: &str, name: &str) -> bool {
    let letters = |name: &str| name.replace('_', "").to_lowercase();
    written == name || written.contains('_') && letters(written) == letters(name)
}

/// How an object writes a name.
fn spelling<'a>(object: &'a Value, name: &'a str) -> Result<&'a str> {
    let names = object.as_object().into_iter().flat_map(|members| members.keys());
    match names.filter(|written| is_spelling(written, name)).collect::<Vec<_>>()[..] {
        [] => Ok(name),
        [written] => Ok(written),
        _ => Err(Flaw::Unreadable(format!("it has `{name}` in two spellings; send one"))),
    }
}

fn allow_members(object: &Value, what: &str, names: &[&str]) -> Result<()> {
    let mut members = object.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
    let other = members.find(|(written, _)| !names.iter().any(|name| is_spelling(written, name)));
    other.map_or(Ok(()), |(name, _)| Err(unbounded(what, name)))
}
