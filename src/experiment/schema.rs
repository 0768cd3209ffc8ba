//! The JSON Schema of the experiment file, for editors.

use serde_json::{Map, Value, json};

use super::Evaluation;
use super::axes::Range;
use super::search::SearchKeys;
use crate::data::Source;
use crate::pipeline::Preparation;
use crate::pipeline::registry::{Entry, LEARNERS, properties, schema_of};

/// The schema, made from the types that the file is read into.
pub(crate) fn json_schema() -> Value {
    let one_or_many = |name: &str| {
        let table = json!({ "$ref": format!("#/definitions/{name}") });
        json!({ "anyOf": [{ "type": "array", "items": table }, table] })
    };
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A bakeoff experiment",
        "type": "object",
        "required": ["data", "model"],
        "additionalProperties": false,
        "properties": {
            "seed": { "description": "The seed of every random choice.", "type": "integer", "minimum": 0, "default": 1 },
            "device": { "description": "Where to compute.", "type": "string", "pattern": "^(auto|cpu|gpu(:[0-9]+)?)$", "default": "auto" },
            "fit_timeout": { "description": "The longest that one fit may take: seconds, or a time such as \"5m\".", "type": ["number", "string"] },
            "data": one_or_many("data"),
            "evaluation": inner(schema_of::<Evaluation>()),
            "model": one_or_many("model"),
        },
    });
    let axis = json!({ "anyOf": [{ "type": "array", "minItems": 1 }, inner(schema_of::<Range>()), { "type": "object", "additionalProperties": { "$ref": "#/definitions/axis" } }] });
    schema["definitions"] = json!({ "data": data(), "model": model(), "axis": axis });
    schema
}

fn inner(mut schema: schemars::Schema) -> Value {
    schema.remove("$schema");
    schema.into()
}

/// A column, a class or a spelling may be written as a number, and a list of one without brackets.
fn data() -> Value {
    let mut schema = inner(schema_of::<Source>());
    let word = json!(["string", "number", "boolean"]);
    for key in ["target", "positive", "weight", "group", "fold", "sheet"] {
        schema["properties"][key]["type"] = word.clone();
    }
    for key in ["ignore", "nominal", "missing"] {
        schema["properties"][key]["type"] = json!(["array", "string", "number", "boolean"]);
        schema["properties"][key]["items"] = json!({ "type": word });
    }
    schema
}

fn model() -> Value {
    let names: Vec<&str> = LEARNERS.iter().map(|entry| entry.name).collect();
    let case = |entry: &Entry| json!({ "if": { "properties": { "learner": { "const": entry.name } } }, "then": settings(entry) });
    json!({
        "type": "object",
        "required": ["learner"],
        "properties": { "learner": { "description": "What is fitted.", "enum": names } },
        "allOf": LEARNERS.iter().map(case).collect::<Vec<_>>(),
    })
}

fn settings(entry: &Entry) -> Value {
    let keys_of = |schemas: &[schemars::Schema]| -> Map<String, Value> {
        schemas.iter().flat_map(properties).map(|(key, it)| (key.into(), it.clone())).collect()
    };
    let table = |keys: Map<String, Value>| json!({ "type": "object", "properties": keys, "patternProperties": { "\\.": {} }, "additionalProperties": false });
    let mut keys = keys_of(&[entry.schema(), schema_of::<Preparation>()]);
    let axes = table(
        keys.keys().map(|key| (key.clone(), json!({ "$ref": "#/definitions/axis" }))).collect(),
    );
    for (key, description) in [
        ("grid", "Values to try. Every combination is scored and reported."),
        ("tune", "Values to choose among, inside each training fold."),
    ] {
        keys.insert(key.into(), axes.clone());
        keys[key]["description"] = description.into();
    }
    keys.extend(keys_of(&[schema_of::<SearchKeys>()]));
    keys.insert("learner".into(), json!({}));
    keys.insert(
        "name".into(),
        json!({ "description": "The model's name in results.", "type": "string" }),
    );
    table(keys)
}
