"""The JSON Schemas of both config files, for editors."""

import ast
import inspect
from collections.abc import Mapping
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tuner.core.config.agents import AgentsConfig
from tuner.core.config.models import ModelSpec
from tuner.core.config.settings import Settings

Schema = dict[str, Any]


def agents_schema() -> Schema:
    schema = AgentsConfig.model_json_schema(schema_generator=_Documented)
    one_of = [{"required": ["agents"]}, {"required": ["app"]}]
    return {"$schema": _Documented.schema_dialect, **schema, "title": "agents.yaml", "anyOf": one_of}


def settings_schema(graders: Mapping[str, type[BaseModel]]) -> Schema:
    """Return the schema of `tuner.yaml`. `graders` has the options of each type of grader."""
    models: list[type[BaseModel]] = [Settings, *graders.values()]
    references, shared = models_json_schema([(m, "validation") for m in models], schema_generator=_Documented)
    definitions = shared["$defs"]

    def named(model: type[BaseModel]) -> str:
        return str(references[model, "validation"]["$ref"].rpartition("/")[2])

    for kind, model in graders.items():
        definitions[named(model)].setdefault("description", inspect.getdoc(inspect.getmodule(model)))
        definitions[named(model)]["properties"]["type"] = {"const": kind}
    definitions["Check"] = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"anyOf": [{"enum": sorted(graders)}, {"type": "string", "pattern": ":"}]}},
        "allOf": [
            {"if": {"properties": {"type": {"const": kind}}, "required": ["type"]}, "then": references[m, "validation"]}
            for kind, m in sorted(graders.items())
        ],
    }
    schema = definitions.pop(named(Settings))
    gate = schema["properties"]["gate"]
    gate["anyOf"] = [{"$ref": gate.pop("$ref")}, definitions["GateSettings"]["properties"]["rule"]]
    return {"$schema": _Documented.schema_dialect, **schema, "title": "tuner.yaml", "$defs": definitions}


class _Documented(GenerateJsonSchema):
    """Takes descriptions from the fields' docstrings, which no other command should spend time on reading."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        made: Schema = super().model_schema(schema)
        model = schema["cls"]
        for name, text in attribute_docstrings(model).items():
            if (field := model.model_fields.get(name)) and (found := made["properties"].get(field.alias or name)):
                found.setdefault("description", text)
        if issubclass(model, ModelSpec):  # It may be just a name, and a name may show its provider.
            made |= {"type": ["object", "string"], "required": ["name"]}
        return made


def attribute_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstring that follows each of a model's fields, with each paragraph as one line."""
    found = {}
    for kind in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        (definition,) = ast.parse(dedent(inspect.getsource(kind))).body
        for pair in pairwise(getattr(definition, "body", [])):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = "\n\n".join(" ".join(part.split()) for part in text.split("\n\n"))
    return found
