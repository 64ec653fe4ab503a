"""Drawings, tables and pictures, for terminal and notebook.

`displays` is what nets and workspaces call. A net becomes an `outline` of its operators, which a
`summary` lists in `tables`. For a `diagram`, `folding` packs them into boxes, which get `labels`
and a `layout`, and become a `picture`. `patches` is Caffe2's own way to show images.
"""
