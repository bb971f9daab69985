// A mutex that spins briefly before it sleeps. Ranks leave a collective together and then want the
// same table for a moment, and a sleep would cost them more than the whole call.
#pragma once

#include <pthread.h>

namespace mpix::threads {

class AdaptiveMutex {
 public:
  AdaptiveMutex() = default;
  AdaptiveMutex(const AdaptiveMutex&) = delete;
  AdaptiveMutex& operator=(const AdaptiveMutex&) = delete;

  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

}  // namespace mpix::threads
