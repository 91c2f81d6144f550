int: n;
int: capacity;
array[1..n] of int: weight;
array[1..n] of int: profit;
bool: greedy;

array[1..n] of var 0..1: take;
constraint sum(i in 1..n)(weight[i] * take[i]) <= capacity;

solve :: int_search(take, input_order, if greedy then indomain_max else indomain_min endif)
  maximize sum(i in 1..n)(profit[i] * take[i]);
