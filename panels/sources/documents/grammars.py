"""Parses source with tree-sitter. A grammar is loaded when a file first needs it."""

from __future__ import annotations

import functools
import importlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARS = 2_000_000
_SCRIPT = """
[(function_declaration) (generator_function_declaration) (class_declaration) (method_definition)] @it
(variable_declarator value: [(arrow_function) (function_expression) (class)]) @it
(assignment_expression right: [(arrow_function) (function_expression) (class)]) @it
(pair value: [(arrow_function) (function_expression)]) @it
(program (lexical_declaration (variable_declarator value: [(call_expression) (object) (array)]) @it))
(export_statement (lexical_declaration (variable_declarator) @it))
"""
_JAVASCRIPT = _SCRIPT + "(field_definition value: (arrow_function)) @it"
_TYPESCRIPT = f"""{_SCRIPT} (public_field_definition value: (arrow_function)) @it
[(abstract_class_declaration) (interface_declaration) (type_alias_declaration) (enum_declaration) (internal_module)
 (function_signature) (abstract_method_signature)] @it"""
_PYTHON = """[(function_definition) (class_definition)] @it
(module (expression_statement (assignment left: (identifier)) @it))"""
_GO = "[(function_declaration) (method_declaration) (type_spec) (type_alias)] @it"
_RUST = """[(function_item) (function_signature_item) (struct_item) (enum_item) (union_item) (trait_item) (impl_item)
 (mod_item) (type_item) (macro_definition) (const_item) (static_item)] @it"""
_JAVA = """[(class_declaration) (interface_declaration) (enum_declaration) (record_declaration) (method_declaration)
 (constructor_declaration) (annotation_type_declaration)] @it"""
_C = """[(function_definition) (type_definition) (preproc_function_def)] @it
[(struct_specifier body: (_)) (union_specifier body: (_)) (enum_specifier body: (_))] @it
(declaration declarator: [(function_declarator) (pointer_declarator (function_declarator))]) @it"""


@dataclass(frozen=True)
class Grammar:
    module: str  # the package's name, after `tree_sitter_`
    definitions: str  # a query that captures each definition as `it`
    entry: str = "language"  # the package's function that returns the language

    @functools.cached_property
    def language(self) -> Language:
        from tree_sitter import Language

        package = importlib.import_module(f"tree_sitter_{self.module}")
        return Language(getattr(package, self.entry)())

    def parse(self, source: bytes) -> Node:
        from tree_sitter import Parser

        return Parser(self.language).parse(source).root_node


_GRAMMARS = {
    ".py .pyi .pyw": Grammar("python", _PYTHON),
    ".js .jsx .mjs .cjs": Grammar("javascript", _JAVASCRIPT),
    ".ts .mts .cts": Grammar("typescript", _TYPESCRIPT, "language_typescript"),
    ".tsx": Grammar("typescript", _TYPESCRIPT, "language_tsx"),
    ".go": Grammar("go", _GO),
    ".rs": Grammar("rust", _RUST),
    ".java": Grammar("java", _JAVA),
    ".c .h": Grammar("c", _C),
}


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def grammar_for(name: str) -> Grammar | None:
    suffix = suffix_of(name)
    for suffixes, grammar in _GRAMMARS.items():
        if suffix in suffixes.split():
            return grammar
    return None
