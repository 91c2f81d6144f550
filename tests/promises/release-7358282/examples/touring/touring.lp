% The shortest round trip through all towns.
{ road(X,Y) : distance(X,Y,_) } = 1 :- town(X).
{ road(X,Y) : distance(X,Y,_) } = 1 :- town(Y).
reached(Y) :- road(1,Y).
reached(Y) :- reached(X), road(X,Y).
:- town(X), not reached(X).
#minimize { D,X : road(X,Y), distance(X,Y,D) }.

% Heeded only with --heuristic=Domain.
#heuristic road(X,Y) : distance(X,Y,D). [200-D,true]
