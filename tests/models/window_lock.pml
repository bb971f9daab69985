/* core/window: the ticket lock of one target. Two origins reach it by loads and stores, and sleep
   while they wait. A third asks the target's server by packet. Each locks once, shared or
   exclusive. With TWICE there is one origin of each kind, and each locks twice. Every access to
   the lock's words is sequentially consistent, so no store is buffered.

   The faulty variant NO_SECOND_LOOK sleeps straight after setting its bit. CLEAR_LATE clears a
   sleeper's bit after its packet has left. BARGE lets a shared lock pass exclusive ones that wait. */
#ifdef TWICE
#define DIRECT 1
#define ROUNDS 2
#else
#define DIRECT 2
#define ROUNDS 1
#endif
#define SERVER DIRECT

/* The low half counts exclusive locks, and the high half shared ones. */
#define STEP(exclusive) (exclusive -> 1 : 16)
#ifdef BARGE
#define ADMITS(before, exclusive) (exclusive -> released == before && readers == 0 : writers == 0)
#else
#define ADMITS(before, exclusive) (exclusive -> released == before : (released & 15) == (before & 15))
#endif

byte requested, released, sleepers;
byte woken; /* a bit for each member that a packet is on its way to */
byte readers, writers, writers_served;

mtype = { lock_shared, lock_exclusive, unlock };
chan questions = [1] of { mtype };
bool granted;

/* Fairness: every exclusive lock that was asked for earlier has been granted, and no later one. */
inline enter(before, exclusive) {
  d_step {
    assert(writers == 0 && (!exclusive || readers == 0) && writers_served == (before & 15));
    writers = exclusive;
    readers = readers + !exclusive;
    writers_served = writers_served + exclusive
  }
}

inline take(before, exclusive) {
  d_step { before = requested; requested = requested + STEP(exclusive) }
}

inline release(exclusive) {
  d_step { writers = 0; readers = readers - !exclusive; released = released + STEP(exclusive) };
  seen = sleepers;
#ifdef CLEAR_LATE
  woken = woken | seen;
  d_step { sleepers = sleepers & ~seen; seen = 0 }
#else
  sleepers = sleepers & ~seen;
  d_step { woken = woken | seen; seen = 0 }
#endif
}

active [DIRECT] proctype direct_origin() {
  byte round, before, seen;
  bool exclusive;
  for (round : 1 .. ROUNDS) {
    if
    :: exclusive = true
    :: exclusive = false
    fi;
    take(before, exclusive);
    do
    :: ADMITS(before, exclusive) -> break
    :: else ->
      sleepers = sleepers | 1 << _pid;
#ifndef NO_SECOND_LOOK
      if
      :: ADMITS(before, exclusive) -> break
      :: else
      fi;
#endif
      d_step { woken & 1 << _pid; woken = woken & ~(1 << _pid) }
    od;
    enter(before, exclusive);
    release(exclusive)
  }
}

active proctype server() {
  byte before, seen;
  bool exclusive, waiting;
end:
  do
  :: if
    :: questions ? lock_shared -> exclusive = false; take(before, exclusive); waiting = true
    :: questions ? lock_exclusive -> exclusive = true; take(before, exclusive); waiting = true
    :: questions ? unlock -> release(exclusive)
    :: d_step { woken & 1 << SERVER; woken = woken & ~(1 << SERVER) }
    fi;
    if
    :: waiting && !ADMITS(before, exclusive) -> sleepers = sleepers | 1 << SERVER
    :: else
    fi;
    if
    :: waiting && ADMITS(before, exclusive) -> enter(before, exclusive); waiting = false; granted = true
    :: else
    fi
  od
}

active proctype remote_origin() {
  byte round;
  for (round : 1 .. ROUNDS) {
    if
    :: questions ! lock_shared
    :: questions ! lock_exclusive
    fi;
    d_step { granted; granted = false };
    questions ! unlock
  }
}
