% Give each node one of four colours, so that no edge joins two of one colour.
colour(1..4).
1 { coloured(N, C) : colour(C) } 1 :- node(N).
:- edge(A, B), coloured(A, C), coloured(B, C).
