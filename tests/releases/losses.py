"""What a program written against an old description would find gone or changed in a new one. Additions are free."""

import re

_METHODS = ("get", "put", "post", "patch", "delete", "head")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")


def api_losses(old, new):
    now = _operations(new)
    for key, (where, was) in _operations(old).items():
        if key in now:
            yield from _operation_losses(Schemas(old, new), where, was, now[key][1])
        else:
            yield f"{where} is gone"


def tool_losses(old, new):
    for name, was in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for key, compare in (("inputSchema", Schemas.of_input), ("outputSchema", Schemas.of_output)):
            schemas = was.get(key) or {}, new[name].get(key) or {}
            yield from compare(Schemas(*schemas), name, *schemas)


def command_losses(old, new):
    for name, was in old.items():
        yield from Schemas({}, {}).of_input(name, was, new[name]) if name in new else [f"{name} is gone"]


def reply_losses(where, old, new):
    """Of one reply against a recorded one: every value is as it was, and objects may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from reply_losses(f"{where}.{key}", value, new[key]) if key in new else [f"{where}.{key} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from reply_losses(f"{where}[{index}]", *pair)
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"


def _operations(document):
    """A path's parameters count by their place, since their names are not sent."""
    found = {}
    for path, item in document["paths"].items():
        places = re.findall(r"{(\w+)}", path)
        for method in (method for method in _METHODS if method in item):
            parameters = {
                f"{each['in']} {places.index(each['name']) + 1 if each['in'] == 'path' else each['name']}": each
                for each in (*item.get("parameters", ()), *item[method].get("parameters", ()))
            }
            operation = {"security": document.get("security", []), **item[method], "parameters": parameters}
            found[method, re.sub(r"{\w+}", "{}", path)] = f"{method.upper()} {path}", operation
    return found


def _operation_losses(schemas, where, old, new):
    if old.get("operationId") != new.get("operationId"):
        yield f"{where} has another operationId"
    ways_in = new["security"] or [{}]
    if {} not in ways_in and any(way not in ways_in for way in old["security"] or [{}]):
        yield f"{where} no longer takes one of its credentials"
    for name, parameter in old["parameters"].items():
        if name in new["parameters"]:
            yield from schemas.of_input(f"{where} {name}", parameter["schema"], new["parameters"][name]["schema"])
        else:
            yield f"{where} {name} is gone"
    for name, parameter in new["parameters"].items():
        if parameter.get("required") and not old["parameters"].get(name, {}).get("required"):
            yield f"{where} {name} is now required"
    old_body, new_body = old.get("requestBody", {}), new.get("requestBody", {})
    if new_body.get("required") and not old_body.get("required"):
        yield f"{where} body is now required"
    yield from _content_losses(schemas.of_input, f"{where} body", old_body, new_body)
    for status, reply in old["responses"].items():
        if status not in new["responses"]:
            yield f"{where} {status} is gone"
            continue
        reply, now = _resolved(schemas.old, reply), _resolved(schemas.new, new["responses"][status])
        yield from _content_losses(schemas.of_output, f"{where} {status}", reply, now)
        for header in sorted(reply.get("headers", {}).keys() - now.get("headers", {}).keys()):
            yield f"{where} {status} header {header} is gone"


def _content_losses(compare, where, old, new):
    for kind, content in old.get("content", {}).items():
        if kind in new.get("content", {}):
            yield from compare(where, content.get("schema", {}), new["content"][kind].get("schema", {}))
        else:
            yield f"{where} as {kind} is gone"


class Schemas:
    """Compares JSON schemas whose references point into the documents `old` and `new`."""

    def __init__(self, old, new):
        self.old, self.new, self._open = old, new, set()

    def of_input(self, where, old, new):
        """All that could be sent still can."""
        return self._once(self._input, where, old, new)

    def of_output(self, where, old, new):
        """All that came back still does, and in no form that is new."""
        return self._once(self._output, where, old, new)

    def _once(self, compare, where, old, new):
        pair = id(old), id(new)
        if pair in self._open:  # A schema that holds itself.
            return []
        self._open.add(pair)
        losses = list(compare(where, _forms(self.old, old), _forms(self.new, new)))
        self._open.remove(pair)
        return losses

    def _input(self, where, old_forms, new_forms):
        for old in old_forms:
            losses = [list(self._narrowed(where, old, new)) for new in new_forms if _covers(new, old)]
            yield from min(losses, key=len, default=[f"{where} no longer takes {old.get('type', 'any type')}"])

    def _narrowed(self, where, old, new):
        if "enum" in new:
            yield from (f"{where} no longer takes {each!r}" for each in old.get("enum", ()) if each not in new["enum"])
        stricter = ["enum"] if "enum" in new and "enum" not in old else []
        stricter += [key for key in _CEILINGS if key in new and (key not in old or new[key] < old[key])]
        stricter += [key for key in _FLOORS if key in new and (key not in old or new[key] > old[key])]
        stricter += [key for key in ("pattern", "format", "uniqueItems") if new.get(key) and new[key] != old.get(key)]
        if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
            stricter.append("additionalProperties")
        yield from (f"{where} is narrowed by {key}" for key in stricter)
        if "default" in old and old["default"] != new.get("default"):
            yield f"{where} has another default"
        for name in sorted({*new.get("required", ())} - {*old.get("required", ())}):
            yield f"{where}.{name} is now required"
        yield from self._parts(self.of_input, where, old, new)

    def _output(self, where, old_forms, new_forms):
        for new in new_forms:
            if not any(_covers(old, new) for old in old_forms):
                yield f"{where} may now be {new.get('type', 'any type')}"
        for old in old_forms:
            losses = [list(self._thinned(where, old, new)) for new in new_forms if _covers(old, new)]
            yield from min(losses, key=len, default=[f"{where} is no longer an object"] if "properties" in old else [])

    def _thinned(self, where, old, new):
        if "enum" in new:
            yield from (f"{where} has lost {value!r}" for value in old.get("enum", ()) if value not in new["enum"])
        if "format" in old and old["format"] != new.get("format"):
            yield f"{where} has another format"
        for name in sorted({*old.get("required", ())} - {*new.get("required", ())}):
            if name in new.get("properties", {}):
                yield f"{where}.{name} may now be missing"
        yield from self._parts(self.of_output, where, old, new)

    def _parts(self, compare, where, old, new):
        for name, schema in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from compare(f"{where}.{name}", schema, new["properties"][name])
            else:
                yield f"{where}.{name} is gone"
        for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
            if any(pair := [each[key] if isinstance(each.get(key), dict) else {} for each in (old, new)]):
                yield from compare(where + mark, *pair)


def _resolved(document, part):
    while "$ref" in part:
        target = document
        for step in part["$ref"].split("/")[1:]:
            target = target[step]
        part = {**target, **{key: value for key, value in part.items() if key != "$ref"}}
    return part


def _forms(document, schema):
    """A schema as alternatives that each have one type, or none for any."""
    schema = dict(_resolved(document, schema))
    for part in schema.pop("allOf", ()):
        part = _resolved(document, part)
        properties = {**part.get("properties", {}), **schema.get("properties", {})}
        required = [*part.get("required", ()), *schema.get("required", ())]
        schema = {**part, **schema} | ({"properties": properties, "required": required} if properties else {})
    null = [{"type": "null"}] if schema.pop("nullable", False) else []
    if alternatives := schema.pop("anyOf", None) or schema.pop("oneOf", None):
        return [{**schema, **form} for each in alternatives for form in _forms(document, each)] + null
    if "const" in schema:
        schema["enum"] = [schema["const"]]
    if isinstance(schema.get("type"), list):
        return [{"type": kind} if kind == "null" else {**schema, "type": kind} for kind in schema["type"]] + null
    return [schema, *null]


def _covers(wide, narrow):
    kinds = wide.get("type"), narrow.get("type")
    return kinds[0] in (None, kinds[1]) or kinds == ("number", "integer")
