"""absl flags made from the fields of the settings, on a private `FlagValues`."""

import dataclasses
import itertools
import logging
import operator
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from absl import flags

from gemma_keras import config, flagfile
from gemma_keras.cli.commands import Command
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)
Config = TypeVar("Config")
GROUPS = (
    *(config.DataConfig, config.PromptConfig, config.ModelConfig, config.TuningConfig, config.TrainConfig),
    *(config.MonitorConfig, config.DeviceConfig, config.DecodeConfig, config.BaselineConfig, config.OutputConfig),
    *(config.InspectConfig, config.PlanConfig, config.TextConfig, config.ExportConfig, config.WandbConfig),
    *(config.ServeConfig, config.SyncConfig),
)
_FIELDS = {field.name: field for group in GROUPS for field in dataclasses.fields(group)}
# Flags that another flag can leave with nothing to do: their names, that flag, and which of its values do so.
_SWITCHES: tuple[tuple[str, str, Callable[[Any], bool]], ...] = (
    ("beam_size length_penalty", "decoding", lambda search: search not in (None, "beam")),
    ("temperature top_k top_p", "decoding", lambda search: search not in ("sample", "mbr")),
    ("mbr_samples", "decoding", lambda search: search != "mbr"),
    ("lora_alpha lora_targets", "lora_rank", lambda rank: rank == 0),
    ("epochs", "steps", bool),
    ("source_lang target_lang", "directions", bool),
    ("alignment_model", "alignment", operator.not_),
    ("validation_fraction", "validation_data", bool),
    ("shots", "baseline", lambda baseline: baseline == "none"),
    ("wandb_project wandb_entity artifact_name", "wandb_mode", lambda mode: mode == "disabled"),
)


class _WholeNumber(flags.IntegerParser):
    """Also takes `128.0`, which is how Vertex's tuning service writes a whole number."""

    def convert(self, argument: Any) -> int:
        try:
            return int(argument)
        except ValueError:
            if not float(argument).is_integer():
                raise ValueError("this must be a whole number") from None
            return int(float(argument))


class Flags:
    """A parsed command line. Every command's flags are known, so one recipe serves all and a typo is still refused."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._values = flags.FlagValues()
        self._flagfiles: list[str] = []
        for name, field in _FIELDS.items():
            if config.kind(field) is bool:
                flags.DEFINE_boolean(name, None, "", flag_values=self._values, module_name=__name__)
            else:
                parser = {int: _WholeNumber, float: flags.FloatParser, str: flags.ArgumentParser}[config.kind(field)]()
                flags.DEFINE(parser, name, None, "", self._values, module_name=__name__)
        try:
            extra = self._values(["gemma-keras", *flagfile.expand(arguments, self._flagfiles)])[1:]
        except flags.Error as error:
            raise UserError(f"{str(error).removeprefix('ERROR:: ')}\nSee --help for the flags.") from None
        if extra:
            raise UserError(f"{extra[0]!r} is not a flag. Write flags as --name=value, and --noname to turn one off.")
        names = {argument.lstrip("-").partition("=")[0] for argument in arguments if argument.startswith("-")}
        self._typed = {name for name in _FIELDS if {name, f"no{name}"} & names}

    def require(self, command: Command) -> None:
        """Refuses a command line that lacks a flag which `command` needs, and warns of flags that do nothing."""
        used = {field.name: field for _, field in _fields_of(command)}
        for name in command.required:
            if not self._values[name].value:
                raise UserError(f"--{name} is missing. {used[name].metadata['help']}")
        if self._flagfiles and "output" in used and self._values["output"].value:
            from gemma_keras.storage import outputs  # Not at the top, where it would slow --help.

            outputs.check_not_inputs([self._values["output"].value], self._flagfiles)
        # Only typed flags: one flagfile serves every command.
        for name in sorted(self._typed - set(used)):
            logger.warning("--%s does nothing in this command. See --help for its flags.", name)
        for names, switch, turns_off in _SWITCHES:
            if switch in used and (value := self._value(switch)) is not None and turns_off(value):
                for name in names.split():
                    if name in used and self._is_meant(name, switch):
                        logger.warning("--%s does nothing with --%s=%s.", name, switch, value)

    def _value(self, name: str) -> Any:
        given = self._values[name].value
        return _FIELDS[name].default if given is None else given

    def _is_meant(self, name: str, switch: str) -> bool:
        """Whether the user expects the flag `name` to count. A flagfile's does not if a typed `switch` overrides it."""
        # A run's own flagfile spells out the defaults, and has --epochs even beside --steps.
        chosen = self._value(name) != _FIELDS[name].default and name != "epochs"
        return name in self._typed or (chosen and switch not in self._typed)

    def config(self, group: type[Config]) -> Config:
        """A group of settings, or a job made of groups. Flags that were not given keep the group's own defaults."""
        values = {}
        for field in dataclasses.fields(group):  # type: ignore[arg-type]
            if field.type in GROUPS:
                values[field.name] = self.config(field.type)
            elif (value := self._values[field.name].value) is not None:
                values[field.name] = flagfile.unescape(value) if field.name in flagfile.TEXT_FLAGS else value
        return group(**values)


def _fields_of(command: Command) -> Iterator[tuple[type, dataclasses.Field[Any]]]:
    """The settings that a command uses. One that several of its groups share comes with the first."""
    seen = set(command.unused)
    for outer in command.groups:
        groups: list[Any] = [outer] if outer in GROUPS else [field.type for field in dataclasses.fields(outer)]
        for group in groups:
            yield from ((group, field) for field in dataclasses.fields(group) if field.name not in seen)
            seen.update(field.name for field in dataclasses.fields(group))


def describe(command: Command) -> str:
    """A command's flags, for `--help`."""
    lines = []
    for group, fields in itertools.groupby(_fields_of(command), key=operator.itemgetter(0)):
        lines += ["", (group.__doc__ or "").split(". ")[0].rstrip(".")]
        for _, field in fields:
            spelling = f"--[no]{field.name}" if config.kind(field) is bool else f"--{field.name}"
            default = "" if field.default in (None, "", False) else f" Default: {field.default}."
            wrapper = textwrap.TextWrapper(110, initial_indent=f"  {spelling:<24}", subsequent_indent=" " * 26)
            lines.append(wrapper.fill(field.metadata["help"] + default))
    return "\n".join(lines)
