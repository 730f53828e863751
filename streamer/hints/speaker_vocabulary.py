"""Words that tell a speaker's name from a role or a sound. Entries have the form that `fold_text` returns."""

from streamer.hints.vocabulary import parse_word_set

# A label that ends in one of these, or in its plural, is a role: MAN, YOUNG WOMAN, TAXI DRIVERS.
ROLE_WORDS = parse_word_set("""
    actor actress adult agent all anchor announcer answer assistant attendant attendee attorney audience aunt baby
    bailiff barista bartender boss both boy boyfriend brother bystander caller cameraman candidate captain cashier cast
    chair chairman chef child children choir chorus class clerk client coach colleague commander commentator computer
    conductor contestant cop correspondent crew crowd customer dad daddy daughter dealer detective director dispatch
    dispatcher dj doctor doorman dr driver emcee employee engineer ensemble everybody everyone expert facilitator family
    fan father female friend gentleman girl girlfriend grandfather grandma grandmother grandpa granny group guard guest
    guide guy host hostess husband inspector instructor intercom interpreter interviewee interviewer journalist judge
    juror kid lady lawyer leader lecturer lieutenant loudspeaker ma machine maid male mama man manager mayor mc me medic
    member men moderator mom mommy mother mum mummy narration narrator neighbor neighbour newscaster newsman newsreader
    nurse officer official operator other owner pa panelist papa paramedic parent participant passenger patient patron
    people person phone photographer pilot player police policeman policewoman presenter president priest principal
    prisoner producer professor prosecutor question radio receptionist recording referee reporter researcher respondent
    robot sailor salesman scientist secretary sergeant servant server sheriff singer sister soldier son speaker
    spectator staff stranger student tannoy teacher team technician teen teenager television together tourist translator
    tv uncle unidentified unison unknown user vendor visitor voice voicemail voiceover volunteer waiter waitress wife
    witness woman women worker
    bodyguard bouncer demonstrator gps hacker henchman inmate mob paparazzi protester resident robber shopkeeper
    survivor thug trooper victim villager
    alle arzt arztin beide erzahler erzahlerin frau junge kellner kellnerin kind kinder madchen mann moderatorin mutter
    polizist polizistin reporterin sprecher sprecherin stimme vater ambos camarero chica chico hombre locutor madre
    mujer narrador narradora nino padre policia todos voz enfant femme fille garcon homme journaliste mere
    narrateur narratrice pere policier serveur tous voix narratore tutti uomo homem mulher
    все голос диктор женщина мужчина рассказчик 男 女 男性 女性 一同 全員 ナレーション ナレーター 旁白 众人 主持人 记者
    caption chapter comment copyright credit default disclaimer episode example hint important italic location lyric
    main note notice ntp op part previously problem ps reminder result rule screen sign song source step subtitle
    summary sync text tip title top translation update warning
    alt bridge ep extra flashback hook insert interlude kanji karaoke overlap prechorus refrain romaji thought ts
    typeset verse
    editor reviewer script timing transcriber transcript legendas ondertiteling relecteur revision revisor sottotitoli
    soustitrage soustitres subtitulos traduccion traducao traducteur traduction traductor traduzione ubersetzung
    untertitel vertaling перевод субтитры 字幕 翻訳 翻译 校对 时间轴
""")

# After a given name these roles are surnames, unless that is one of the modifiers: ADAM DRIVER, but not VAN DRIVER.
ROLE_SURNAMES = parse_word_set("child driver guest judge junge kind mann mutter singer")
ROLE_MODIFIERS = parse_word_set("ein german happy jazz junior little rock royal senior van young")

# A label that contains one of these is a phrase, or names several people.
PHRASE_WORDS = parse_word_set("""
    about actually again also and another anyway are at basically because but by finally first for from here his how
    however i if in is it its just last like listen look meanwhile my next no not now of off oh ok okay on one or our
    over plus remember said say says second see that the their there these they thing third this three through to
    today tomorrow tonight two us via wait was we well were what when where which who why with yeah yes yesterday
    you your et und
""")

# A bracketed label that contains one of these, in any inflection, describes a sound or a manner of speaking.
SOUND_WORDS = parse_word_set("""
    accent alarm angry applaud applause audio background bang bark beat beep belch blank blare bleep boo breath
    breathe burp buzz buzzer chant chatter cheer chime chirp chuckle clap clatter clear click continue cough crash
    creak cries crosstalk cry ding distant distorted dog door doorbell dramatic echoes echoing engine exclaim
    exhale explosion footstep foreign gasp gibberish giggle groan growl grunt gulp gunfire gunshot hiss honk hum
    inaudible indistinct inhale instrumental intro jingle knock language laugh laughter loud moan muffled mumble murmur
    music mutter noise outro pant pause quiet ring roar rumble sarcastic scoff scream shout shriek shush sigh silence
    sing siren slam sniff sniffle snore snort sob soft sound speak splash squeal stammer static stutter theme throat
    thud thunder unclear unintelligible upbeat wail whimper whisper whistle whoosh wind yawn yell
    bell birdsong censored drum expletive guitar piano sic traffic video violin
    arabic cantonese chinese czech danish dutch english finnish french german greek hebrew hindi italian japanese korean
    latin mandarin norwegian polish portuguese russian spanish swedish turkish ukrainian vietnamese
    applaus gelachter lachen lacht musik seufzt aplausos musica rie risa risas suspira applaudissements musique rire
    soupir applausi risate risos аплодисменты музыка смех 音楽 拍手 笑い 音乐 笑声 掌声
""")

# After a name, one of these says that the speaker is not on screen: ADA (V.O.), ADA [on phone].
OFF_SCREEN_WORDS = parse_word_set("""
    distance distant intercom narrating narration oc off offscreen oov os outside over phone radio recording
    speakerphone telephone through tv vo voice voicemail voiceover
""")

# Lowercase words inside a capitalized name.
LOWERCASE_PARTICLES = parse_word_set("al bin da de del della den der di dos du el ibn la le ten ter van von")
