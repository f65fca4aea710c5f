"""The hooks that a plugin may implement."""

import pluggy

hookimpl = pluggy.HookimplMarker("tabpfn_ext")
