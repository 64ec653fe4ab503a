"""Drawings, tables and pictures, for terminal and notebook.

`displays` is what nets and workspaces call. A net becomes an `outline` of its operators, which a
`summary` lists in `tables`; or `folding` packs them into boxes, which get a `layout` and become a
`picture`. `drawings` and `patches` are Caffe2's own ways to show things.
"""
