"""Where rows come from. Every source offers the same passes; see `base.Source`."""
