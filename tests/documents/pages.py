"""Pages in the syntax of each site generator, and a rough stand-in for a model."""

import codecs
import re

from gemma_keras import documents
from gemma_keras.text import codes
from gemma_keras.text.languages import Direction

# Text that would be markup in one generator or another, if it were written as it stands.
AWKWARD = """l'a "b" <i> {c} {{ d }} {.e} `f` *g* [h](i) ++j++ ==k== :l: $m$ ~n~ a|b &amp; \\ o"""

MKDOCS = """\
# The garden

[TOC]

See [watering](#water-the-beds), [its second part](#notes_1) and [the shed](shed.md#whats-in-v12-the-shed).

## Water the beds

!!! note inline end
    Water at dusk.

??? warning "Hard frost"
    Cover the roots.

===+ "Clay soil"
    Dig it over.

/// tip | Early spring
    attrs: {class: wide}

Prune the roses.
///

--8<-- "parts/tools.txt"

## Notes

Press ++ctrl+s++ to save the plan, and ==never skip== a week.

[Buy some seeds](shed.md){ .md-button } or [ask a friend][shed].

Mulch
:   A layer of bark.

    It keeps the ground damp.

## Notes

<figure markdown="span">
  ![A full bed](https://example.org/bed.png){ width="300" }
</figure>

## Harvest { #picking }

Go back to [the harvest](#picking).

*[NPK]: Three nutrients

[shed]: shed.md
"""

MYST = """\
(garden)=
# The garden

Read {ref}`the plan <garden>` and {doc}`the shed page <shed>`, then call {py:func}`len` twice.

See [watering](#water-the-beds), [its second part](#notes-1) and [the shed](shed.md#whats-in-v12-the-shed).

% A comment for the editors.

## Water the beds

````{admonition} Hard frost
:class: warning

Cover the roots.

```python
cover(roots)
```
````

:::{note}
Water at dusk.
:::

```{code-block} python
:caption: A short script

water(beds)
```

## Notes

```{list-table} Beds by size
:header-rows: 1

* - Front bed
  - Back bed
* - Small
  - Large
```

## Notes

```{toctree}
shed
```
"""

HUGO = """\
+++
title = "The garden"
[params]
description = '''
Beds and borders'''
colour = "dark green"
+++

See [watering](#water-the-beds), [its second part](#notes-1) and
[the shed]({{< ref "shed.md#whats-in-v12-the-shed" >}}).

## Water the beds

{{< figure
  src="bed.png"
  caption="A full bed"
>}}

{{% notice note %}}
Water at dusk.
{{% /notice %}}

## Notes

{{< highlight go >}}
water(beds)

rest()
{{< /highlight >}}

## Notes
"""

MDX = """\
---
title: The garden
---
import {Card} from './card.js'

export function Rows({count}) {
  const brace = '}'

  return <b>Don't count {count}</b>
}

export const beds = [
  'front bed',

  'back bed',
]

# The garden

See [watering](#water-the-beds) and [its second part](#notes-1).

## Water the beds

<Card title="Hard frost" icon="snow flake" rows={{a: "b > c"}}>
    Cover the roots of {beds.length} beds.
</Card>

:::note[Early spring]{icon="leaf"}
Prune the roses.
:::

## Notes

{/* A comment for the editors. */}

| Front bed | <Card label='Back bed' /> |
|---|---|

## Notes
"""

# Plain Markdown, which does not show its generator.
SHED = """\
# The shed

## What's in v1.2: the `shed`?

Back to [the notes](index.md#notes), or on to [ours](#notes).

## Notes
"""


def scrambled(source, ending=""):
    """Every letter outside the codes is changed, as a model is free to do."""
    parts, done = [], 0
    for code in [*codes.find(source), None]:
        words = source[done : code.start if code else None]
        parts += [re.sub("[&_|$]", "", codecs.encode(words, "rot13")), code.text if code else ending]
        done = code.end if code else done
    return "".join(parts)


def translated(name, text, ending=""):
    document = documents.parse(text.encode(), str(name), Direction("en", "fr"))
    return document.filled([scrambled(source, ending) for source in document.sources]).decode()
