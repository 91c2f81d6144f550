(define (domain hanoi)
  (:requirements :strips)
  (:predicates (free ?x) (on ?x ?y) (fits ?x ?y))
  (:action move
    :parameters (?disc ?from ?to)
    :precondition (and (fits ?disc ?to) (on ?disc ?from) (free ?disc) (free ?to))
    :effect (and (on ?disc ?to) (free ?from) (not (on ?disc ?from)) (not (free ?to)))))
